// The scale takes the weight's largest magnitude to 448, the largest FP8 value.
// RUN: %before | qfuse-opt --qfuse-quantize-float8=activations=float | %is_after

//--- types.mlir
!f = tensor<16x16xf32>
!q = tensor<16x16xf8E4M3FN>

//--- before.mlir
func.func @main(%x: !f) -> !f {
  %w = qfuse.constant dense<224.0> : !f
  %y = qfuse.matmul %x, %w : (!f, !f) -> !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f) -> !f {
  %codes = qfuse.constant dense<448.0> : !q
  %scale = qfuse.constant dense<0.5> : tensor<f32>
  %w = qfuse.dequantize_float8 %codes, %scale : (!q, tensor<f32>) -> !f
  %y = qfuse.matmul %x, %w : (!f, !f) -> !f
  return %y : !f
}
