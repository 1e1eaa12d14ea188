// Q and DQ become upstream's casts.
// RUN: %before | qfuse-opt --convert-qfuse-to-quant | %is_after

//--- types.mlir
!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<i8:f32, 0.5>>

//--- before.mlir
func.func @main(%x: !f) -> !f {
  %q = qfuse.quantize %x : !f to !q
  %y = qfuse.dequantize %q : !q to !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f) -> !f {
  %q = quant.qcast %x : !f to !q
  %y = quant.dcast %q : !q to !f
  return %y : !f
}
