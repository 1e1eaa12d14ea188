// The sum reads its skip input `%x` in float. Afterwards it reads the Q/DQ pair that the layer
// reads, so nothing needs `%x` in float.
// RUN: %before | qfuse-opt --qfuse-place-qdq | %is_after

//--- types.mlir
!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>

//--- before.mlir
func.func @main(%x: !f, %codes: !q) -> !q {
  %q = qfuse.quantize %x : !f to !q
  %dq = qfuse.dequantize %q : !q to !f
  %w = qfuse.dequantize %codes : !q to !f
  %product = qfuse.matmul %dq, %w : (!f, !f) -> !f
  %sum = qfuse.add %product, %x : (!f, !f) -> !f
  %y = qfuse.quantize %sum : !f to !q
  return %y : !q
}

//--- after.mlir
func.func @main(%x: !f, %codes: !q) -> !q {
  %q = qfuse.quantize %x : !f to !q
  %dq = qfuse.dequantize %q : !q to !f
  %w = qfuse.dequantize %codes : !q to !f
  %product = qfuse.matmul %dq, %w : (!f, !f) -> !f
  %sum = qfuse.add %product, %dq : (!f, !f) -> !f
  %y = qfuse.quantize %sum : !f to !q
  return %y : !q
}
