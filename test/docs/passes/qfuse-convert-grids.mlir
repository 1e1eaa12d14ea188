// ONNX Runtime wants uint8 activations. Adding 128 to the zero point changes no value.
// RUN: %before | qfuse-opt --qfuse-convert-grids=target=onnxruntime | %is_after

//--- types.mlir
!f = tensor<4xf32>
!signed = tensor<4x!quant.uniform<i8:f32, 0.5>>
!unsigned = tensor<4x!quant.uniform<u8:f32, 0.5:128>>

//--- before.mlir
func.func @main(%x: !f) -> !f {
  %q = qfuse.quantize %x : !f to !signed
  %y = qfuse.dequantize %q : !signed to !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f) -> !f {
  %q = qfuse.quantize %x : !f to !unsigned
  %y = qfuse.dequantize %q : !unsigned to !f
  return %y : !f
}
