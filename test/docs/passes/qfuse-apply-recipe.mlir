// The input gets a uint8 grid over its calibrated range, which here is -32 to 95.5. The weight
// gets an int8 scale for each output channel.
// RUN: %before | qfuse-opt --qfuse-apply-recipe=stats=%t/stats.json | %is_after

//--- types.mlir
!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<u8:f32, 0.5:64>>
!wq = tensor<2x2x!quant.uniform<i8:f32:1, {1.0, 2.0}>>

//--- before.mlir
func.func @main(%x: !f {qfuse.id = "x"}) -> !f {
  %w = qfuse.constant dense<[[127.0, -254.0], [3.2, 8.0]]> : !f
  %y = qfuse.matmul %x, %w : (!f, !f) -> !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f {qfuse.id = "x"}) -> !f {
  %q = qfuse.quantize %x {qfuse.id = "x_quantized"} : !f to !q
  %dq = qfuse.dequantize %q {qfuse.id = "x_quantized_dequantized"} : !q to !f
  %wq = qfuse.constant dense<[[127, -127], [3, 4]]> : tensor<2x2xi8> as !wq
  %w = qfuse.dequantize %wq : !wq to !f
  %y = qfuse.matmul %dq, %w : (!f, !f) -> !f
  return %y : !f
}

//--- stats.json
{"format": "qfuse-statistics", "version": 1, "tensors": {"x": {"min": -32, "max": 95.5}}}
