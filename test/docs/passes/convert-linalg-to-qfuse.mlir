// A product that accumulates into zeros becomes a layer of the dialect.
// RUN: %before | qfuse-opt --convert-linalg-to-qfuse | %is_after

//--- types.mlir
!f = tensor<2x2xf32>

//--- before.mlir
func.func @main(%x: !f, %w: !f) -> !f {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !f
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !f) -> !f
  %y = linalg.matmul ins(%x, %w : !f, !f) outs(%zeros : !f) -> !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f, %w: !f) -> !f {
  %y = qfuse.matmul %x, %w : (!f, !f) -> !f
  return %y : !f
}
