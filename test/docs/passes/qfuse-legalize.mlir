// ONNX Runtime's integer product wants an int32 bias, at the input's scale times the weight's.
// RUN: %before | qfuse-opt --qfuse-legalize=target=onnxruntime | %is_after

//--- types.mlir
!f = tensor<2x2xf32>
!v = tensor<2xf32>
!q = tensor<2x2x!quant.uniform<u8:f32, 0.5:128>>
!wq = tensor<2x2x!quant.uniform<i8:f32, 0.25>>
!sums = tensor<2x!quant.uniform<i32:f32, 0.125>>

//--- before.mlir
func.func @main(%codes: !q) -> !f {
  %x = qfuse.dequantize %codes : !q to !f
  %wq = qfuse.constant dense<1> : tensor<2x2xi8> as !wq
  %w = qfuse.dequantize %wq : !wq to !f
  %bias = qfuse.constant dense<[1.0, -0.5]> : !v
  %y = qfuse.matmul %x, %w, %bias : (!f, !f, !v) -> !f
  return %y : !f
}

//--- after.mlir
func.func @main(%codes: !q) -> !f {
  %x = qfuse.dequantize %codes : !q to !f
  %wq = qfuse.constant dense<1> : tensor<2x2xi8> as !wq
  %w = qfuse.dequantize %wq : !wq to !f
  %sums = qfuse.constant dense<[8, -4]> : tensor<2xi32> as !sums
  %bias = qfuse.dequantize %sums : !sums to !v
  %y = qfuse.matmul %x, %w, %bias : (!f, !f, !v) -> !f
  return %y : !f
}
