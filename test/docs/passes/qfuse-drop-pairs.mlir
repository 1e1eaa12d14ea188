// A Q/DQ pair keeps the product from fusing with its Relu. The pair goes, because another
// quantizer follows.
// RUN: %before | qfuse-opt --qfuse-drop-pairs=target=tensorrt | %is_after

//--- types.mlir
!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>

//--- before.mlir
func.func @main(%x: !f, %w: !f) -> !q {
  %product = qfuse.matmul %x, %w : (!f, !f) -> !f
  %q = qfuse.quantize %product : !f to !q
  %dq = qfuse.dequantize %q : !q to !f
  %relu = qfuse.clamp %dq min 0.0 : !f
  %y = qfuse.quantize %relu : !f to !q
  return %y : !q
}

//--- after.mlir
func.func @main(%x: !f, %w: !f) -> !q {
  %product = qfuse.matmul %x, %w : (!f, !f) -> !f
  %relu = qfuse.clamp %product min 0.0 : !f
  %y = qfuse.quantize %relu : !f to !q
  return %y : !q
}
