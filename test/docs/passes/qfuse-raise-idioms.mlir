// A product of a tensor and its sigmoid becomes one SiLU.
// RUN: %before | qfuse-opt --qfuse-raise-idioms | %is_after

//--- types.mlir
!f = tensor<4xf32>

//--- before.mlir
func.func @main(%x: !f) -> !f {
  %gate = qfuse.sigmoid %x : !f
  %y = qfuse.mul %x, %gate : (!f, !f) -> !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f) -> !f {
  %y = qfuse.silu %x : !f
  return %y : !f
}
