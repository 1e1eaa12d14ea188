// The model's input is row-major, so one task copies it into a buffer with adjacent channels. The
// convolution reads that buffer, and stores straight into the row-major output.
// REQUIRES: cuda
// RUN: %before | qfuse-opt --qkernel-assign-layouts --qkernel-assign-buffers | %has_excerpt

//--- types.mlir
!q = !quant.uniform<i8:f32, 0.5>
!x = tensor<1x16x8x8x!q>
!w = tensor<16x16x1x1x!q>
!y = tensor<1x16x8x8xi32>

//--- before.mlir
func.func @main(%x: !x) -> !y {
  %w = qfuse.constant dense<1> : tensor<16x16x1x1xi8> as !w
  %y = qkernel.conv %x, %w window <[1, 1]> groups 1 : (!x, !w) -> !y {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %y : !y
}

//--- excerpt.txt
func.func @main(%arg0: memref<1024xi8> ...
  qkernel.task axis 1 ins(%arg0 ... strides [1024, 64, 8, 1] ... outs(... strides [1024, 1, 128, 16] ...
    qkernel.write %arg1 ...
  qkernel.task axis 1 ins(... strides [1024, 1, 128, 16] ... outs(... strides [1024, 64, 8, 1] ...
    ... = qkernel.conv %arg1, ...
