// A first layer, with few channels, quantizes its own input. The map is marked as inner, so its
// result is never stored.
// REQUIRES: cuda
// RUN: %before | qfuse-opt --qkernel-fuse-blocks | %has_excerpt

//--- types.mlir
!q = !quant.uniform<i8:f32, 1.0>
!image = tensor<1x3x16x16xf32>
!x = tensor<1x3x16x16x!q>
!w = tensor<16x3x3x3x!q>
!y = tensor<1x16x14x14xi32>

//--- before.mlir
func.func @main(%image: !image) -> !y {
  %x = qkernel.map with %image : (!image) -> !x {
  ^bb0(%pixel: f32):
    %zero = arith.constant 0 : i32
    %code = qkernel.round %pixel + %zero min -128 max 127
    qkernel.yield %code : i32
  }
  %w = qfuse.constant dense<1> : tensor<16x3x3x3xi8> as !w
  %y = qkernel.conv %x, %w window <[3, 3]> groups 1 : (!x, !w) -> !y {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %y : !y
}

//--- excerpt.txt
%0 = qkernel.map with %arg0 {qkernel.inner} ...
... = qkernel.conv %0, ...
