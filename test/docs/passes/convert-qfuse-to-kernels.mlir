// A supergroup becomes an integer sum and a scalar epilogue. The three scales fold into one
// factor, and the Relu becomes the lower limit of the rounding.
// RUN: %before | qfuse-opt --convert-qfuse-to-kernels | %is_after

//--- types.mlir
!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>

//--- before.mlir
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

//--- after.mlir
func.func @main(%xq: !q, %wq: !q) -> !q {
  %y = qkernel.matmul %xq, %wq : (!q, !q) -> !q {
  ^bb0(%sum: i32):
    %factor = arith.constant 0.5 : f32
    %bias = arith.constant 0.0 : f32
    %real = arith.sitofp %sum : i32 to f32
    %steps = math.fma %real, %factor, %bias : f32
    %zero_point = arith.constant 0 : i32
    %code = qkernel.round %steps + %zero_point min 0 max 127
    qkernel.yield %code : i32
  }
  return %y : !q
}
