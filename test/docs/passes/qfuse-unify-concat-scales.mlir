// One input of the concat has a finer scale than its result. That input takes the coarser scale,
// so the concat can copy codes.
// RUN: %before | qfuse-opt --qfuse-unify-concat-scales | %is_after

//--- types.mlir
!f = tensor<?xf32>
!fine = tensor<?x!quant.uniform<i8:f32, 0.25>>
!coarse = tensor<?x!quant.uniform<i8:f32, 0.5>>

//--- before.mlir
func.func @main(%a: !f, %b: !f) -> !f {
  %aq = qfuse.quantize %a : !f to !fine
  %adq = qfuse.dequantize %aq : !fine to !f
  %both = qfuse.concat %adq, %b axis 0 : (!f, !f) -> !f
  %q = qfuse.quantize %both : !f to !coarse
  %y = qfuse.dequantize %q : !coarse to !f
  return %y : !f
}

//--- after.mlir
func.func @main(%a: !f, %b: !f) -> !f {
  %aq = qfuse.quantize %a : !f to !coarse
  %adq = qfuse.dequantize %aq : !coarse to !f
  %both = qfuse.concat %adq, %b axis 0 : (!f, !f) -> !f
  %q = qfuse.quantize %both : !f to !coarse
  %y = qfuse.dequantize %q : !coarse to !f
  return %y : !f
}
