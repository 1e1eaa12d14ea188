// The second concat starts with the result of the first, so the two can share a buffer.
// RUN: %before | qfuse-opt --qkernel-nest-concats | %is_after

//--- types.mlir
!one = tensor<1x1xf32>
!two = tensor<1x2xf32>
!three = tensor<1x3xf32>

//--- before.mlir
func.func @main(%a: !one, %b: !one, %c: !one) -> (!two, !three) {
  %ab = qfuse.concat %a, %b axis 1 : (!one, !one) -> !two
  %abc = qfuse.concat %a, %b, %c axis 1 : (!one, !one, !one) -> !three
  return %ab, %abc : !two, !three
}

//--- after.mlir
func.func @main(%a: !one, %b: !one, %c: !one) -> (!two, !three) {
  %ab = qfuse.concat %a, %b axis 1 : (!one, !one) -> !two
  %abc = qfuse.concat %ab, %c axis 1 : (!two, !one) -> !three
  return %ab, %abc : !two, !three
}
