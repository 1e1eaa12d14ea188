// The whole pipeline on a residual block that ends in a concat. The batch norm folds, the skip
// input takes the trained quantizer, the two scales become one, and the quantizers move into the
// kernels that produce their inputs.
// RUN: %before | qfuse-opt --qfuse-optimize | %is_after

//--- types.mlir
!f = tensor<1x1x4xf32>
!fine = tensor<1x1x4x!quant.uniform<i8:f32, 0.25>>
!coarse = tensor<1x1x4x!quant.uniform<i8:f32, 0.5>>
!both = tensor<1x2x4xf32>
!both_coarse = tensor<1x2x4x!quant.uniform<i8:f32, 0.5>>
!w = tensor<1x1x1xf32>
!wq = tensor<1x1x1x!quant.uniform<i8:f32, 0.125>>
!folded = tensor<1x1x1x!quant.uniform<i8:f32, 0.25>>
!v = tensor<1xf32>

//--- before.mlir
func.func @main(%codes: !fine) -> !both_coarse {
  %v = qfuse.constant dense<4.0> : !v
  %wq = qfuse.constant dense<3> : tensor<1x1x1xi8> as !wq
  %w = qfuse.dequantize %wq : !wq to !w
  %x = qfuse.dequantize %codes : !fine to !f
  %stem = qfuse.conv %x, %w window <[1]> : (!f, !w) -> !f
  %norm = qfuse.batch_norm %stem, %v, %v, %v, %v epsilon 0.0 : (!f, !v, !v, !v, !v) -> !f
  %q = qfuse.quantize %norm : !f to !fine
  %dq = qfuse.dequantize %q : !fine to !f
  %body = qfuse.conv %dq, %w window <[1]> : (!f, !w) -> !f
  %sum = qfuse.add %body, %norm : (!f, !f) -> !f
  %both = qfuse.concat %norm, %sum axis 1 : (!f, !f) -> !both
  %y = qfuse.quantize %both : !both to !both_coarse
  return %y : !both_coarse
}

//--- after.mlir
func.func @main(%codes: !fine) -> !both_coarse {
  %wq = qfuse.constant dense<3> : tensor<1x1x1xi8> as !wq
  %folded = qfuse.constant dense<3> : tensor<1x1x1xi8> as !folded
  %bias = qfuse.constant dense<-4.0> : !v
  %q = qfuse.supergroup(%a = %codes : !fine, %b = %folded : !folded, %c = %bias : !v) -> !coarse {
    %x = dequantize %a : !fine to !f
    %w = dequantize %b : !folded to !w
    %norm = conv %x, %w, %c window <[1]> : (!f, !w, !v) -> !f
    %out = quantize %norm : !f to !coarse
    yield %out : !coarse
  }
  %r = qfuse.supergroup(%a = %q : !coarse, %b = %wq : !wq) -> !coarse {
    %dq = dequantize %a : !coarse to !f
    %w = dequantize %b : !wq to !w
    %body = conv %dq, %w window <[1]> : (!f, !w) -> !f
    %sum = add %body, %dq : (!f, !f) -> !f
    %out = quantize %sum : !f to !coarse
    yield %out : !coarse
  }
  %y = qfuse.concat %q, %r axis 1 : (!coarse, !coarse) -> !both_coarse
  return %y : !both_coarse
}
