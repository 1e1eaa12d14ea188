// Upstream's casts become qfuse's, which round and saturate as ONNX does.
// RUN: %before | qfuse-opt --convert-quant-to-qfuse | %is_after

//--- types.mlir
!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<i8:f32, 0.5>>

//--- before.mlir
func.func @main(%x: !f) -> !f {
  %q = quant.qcast %x : !f to !q
  %y = quant.dcast %q : !q to !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f) -> !f {
  %q = qfuse.quantize %x : !f to !q
  %y = qfuse.dequantize %q : !q to !f
  return %y : !f
}
