// A layer, its Relu and the Q and DQ around them become one supergroup.
// RUN: %before | qfuse-opt --qfuse-fuse-supergroups | %is_after

//--- types.mlir
!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>

//--- before.mlir
func.func @main(%xq: !q, %wq: !q) -> !q {
  %x = qfuse.dequantize %xq : !q to !f
  %w = qfuse.dequantize %wq : !q to !f
  %product = qfuse.matmul %x, %w : (!f, !f) -> !f
  %relu = qfuse.clamp %product min 0.0 : !f
  %y = qfuse.quantize %relu : !f to !q
  return %y : !q
}

//--- after.mlir
func.func @main(%xq: !q, %wq: !q) -> !q {
  %y = qfuse.supergroup(%a = %xq : !q, %b = %wq : !q) -> !q {
    %x = dequantize %a : !q to !f
    %w = dequantize %b : !q to !f
    %product = matmul %x, %w : (!f, !f) -> !f
    %relu = clamp %product min 0.0 : !f
    %q = quantize %relu : !f to !q
    yield %q : !q
  }
  return %y : !q
}
