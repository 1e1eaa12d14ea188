// The quantizer moves above the max pool, which then runs on codes. The result has the same bits.
// RUN: %before | qfuse-opt --qfuse-propagate-qdq | %is_after

//--- types.mlir
!f = tensor<1x1x8xf32>
!q = tensor<1x1x8x!quant.uniform<i8:f32, 0.5>>
!half_f = tensor<1x1x4xf32>
!half_q = tensor<1x1x4x!quant.uniform<i8:f32, 0.5>>

//--- before.mlir
func.func @main(%x: !f) -> !half_q {
  %pool = qfuse.max_pool %x window <[2] strides [2]> : !f to !half_f
  %y = qfuse.quantize %pool : !half_f to !half_q
  return %y : !half_q
}

//--- after.mlir
func.func @main(%x: !f) -> !half_q {
  %q = qfuse.quantize %x : !f to !q
  %y = qfuse.max_pool %q window <[2] strides [2]> : !q to !half_q
  return %y : !half_q
}
