// The convolution reads the even and the odd columns of an image as two channels. Afterwards it
// reads the image itself, with a wider filter and a stride.
// RUN: %before | qfuse-opt --qkernel-fold-slices | %is_after

//--- types.mlir
!q = !quant.uniform<i8:f32, 0.5>
!image = tensor<1x1x2x4x!q>
!half = tensor<1x1x2x2x!q>
!both = tensor<1x2x2x2x!q>
!w = tensor<1x2x1x1x!q>
!wide = tensor<1x1x1x2x!q>
!y = tensor<1x1x2x2xi32>

//--- before.mlir
func.func @main(%x: !image) -> !y {
  %even = qkernel.gather %x at [array<i64>, array<i64>, array<i64>, array<i64: 0, 2>] : !image to !half
  %odd = qkernel.gather %x at [array<i64>, array<i64>, array<i64>, array<i64: 1, 3>] : !image to !half
  %both = qfuse.concat %even, %odd axis 1 : (!half, !half) -> !both
  %w = qfuse.constant dense<[[[[1]], [[2]]]]> : tensor<1x2x1x1xi8> as !w
  %y = qkernel.conv %both, %w window <[1, 1]> groups 1 : (!both, !w) -> !y {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %y : !y
}

//--- after.mlir
func.func @main(%x: !image) -> !y {
  %w = qfuse.constant dense<[[[[1, 2]]]]> : tensor<1x1x1x2xi8> as !wide
  %y = qkernel.conv %x, %w window <[1, 2] strides [1, 2] pads [0, 0, 0, 0]> groups 1 : (!image, !wide) -> !y {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %y : !y
}
