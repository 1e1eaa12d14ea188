// A map of a constant is computed at compile time.
// RUN: %before | qfuse-opt --qkernel-fold-constants | %is_after

//--- types.mlir
!f = tensor<2xf32>

//--- before.mlir
func.func @main() -> !f {
  %x = qfuse.constant dense<[1.0, 3.0]> : !f
  %y = qkernel.map with %x : (!f) -> !f {
  ^bb0(%element: f32):
    %square = arith.mulf %element, %element : f32
    qkernel.yield %square : f32
  }
  return %y : !f
}

//--- after.mlir
func.func @main() -> !f {
  %y = qfuse.constant dense<[1.0, 9.0]> : !f
  return %y : !f
}
