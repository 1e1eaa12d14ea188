// The weight becomes a global, in the order in which the tile reads it. The task gets that global as
// its workspace.
// REQUIRES: cuda
// RUN: %before | qfuse-opt --qkernel-assign-layouts --qkernel-assign-buffers --qkernel-choose-tiles --qkernel-pack-weights | %has_excerpt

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
memref.global "private" constant @qkernel.constant0 ...
func.func @main...
  %0 = memref.get_global @qkernel.constant0 ...
  qkernel.task axis 1 tile ... workspace(%0 ...
