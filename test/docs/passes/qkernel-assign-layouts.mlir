// The convolution wants the channels of its input, axis 1, to be adjacent. It would write its result
// in the same way, but no reader asks for that.
// REQUIRES: cuda
// RUN: %before | qfuse-opt --qkernel-assign-layouts | %has_excerpt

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
func.func @main(...) -> ... attributes {qkernel.layouts = [#qkernel.layout<packed = 1, wanted = true>]} {
  ... = qkernel.conv ... {qkernel.layouts = [#qkernel.layout<packed = 1>]} ...
