// The batch norm multiplies the two channels by 2 and -4. The weight's scales take the
// magnitudes, and the second channel's codes change their sign. Nothing is rounded again.
// RUN: %before | qfuse-opt --qfuse-fold-batch-norm | %is_after

//--- types.mlir
!f = tensor<2x2xf32>
!v = tensor<2xf32>
!trained = tensor<2x2x!quant.uniform<i8:f32, 0.25>>
!folded = tensor<2x2x!quant.uniform<i8:f32:1, {0.5, 1.0}>>

//--- before.mlir
func.func @main(%x: !f) -> !f {
  %codes = qfuse.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8> as !trained
  %w = qfuse.dequantize %codes : !trained to !f
  %product = qfuse.matmul %x, %w : (!f, !f) -> !f
  %gain = qfuse.constant dense<[2.0, -4.0]> : !v
  %bias = qfuse.constant dense<[0.5, 1.5]> : !v
  %mean = qfuse.constant dense<0.0> : !v
  %variance = qfuse.constant dense<1.0> : !v
  %y = qfuse.batch_norm %product, %gain, %bias, %mean, %variance epsilon 0.0
      : (!f, !v, !v, !v, !v) -> !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f) -> !f {
  %codes = qfuse.constant dense<[[1, -2], [3, -4]]> : tensor<2x2xi8> as !folded
  %w = qfuse.dequantize %codes : !folded to !f
  %bias = qfuse.constant dense<[0.5, 1.5]> : !v
  %y = qfuse.matmul %x, %w, %bias : (!f, !f, !v) -> !f
  return %y : !f
}
