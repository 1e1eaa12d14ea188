// TOSA's float ops become ops of the dialect, in which the pass then finds a SiLU.
// RUN: %before | qfuse-opt --convert-tosa-to-qfuse | %is_after

//--- types.mlir
!f = tensor<4xf32>

//--- before.mlir
func.func @main(%x: !f) -> !f {
  %gate = tosa.sigmoid %x : (!f) -> !f
  %shift = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %y = tosa.mul %x, %gate, %shift : (!f, !f, tensor<1xi8>) -> !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f) -> !f {
  %y = qfuse.silu %x : !f
  return %y : !f
}
