// The product gets the tile with the least estimated time. The estimate is a model's, in nanoseconds.
// REQUIRES: cuda
// RUN: %before | qfuse-opt --qkernel-assign-layouts --qkernel-assign-buffers --qkernel-choose-tiles | %has_excerpt

//--- types.mlir
!x = tensor<64x64x!quant.uniform<i8:f32, 0.5>>
!y = tensor<64x64xi32>

//--- before.mlir
func.func @main(%x: !x) -> !y {
  %w = qfuse.constant dense<1> : tensor<64x64xi8> as !x
  %y = qkernel.matmul %x, %w : (!x, !x) -> !y {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %y : !y
}

//--- excerpt.txt
func.func @main(...) -> ... attributes {qkernel.gpu = "sm_80"} {
  qkernel.task axis 1 tile "..." estimate ... ins(%arg0 : memref<4096xi8>) ...
    ... = qkernel.matmul ...
