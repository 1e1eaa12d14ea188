// A bias in an arith.constant is no activation, so a new quantizer has 8 bits.
// RUN: qfuse-opt %s --qfuse-optimize | FileCheck %s

// CHECK:      = clamp
// CHECK-NEXT: quantize {{.*}} to tensor<1x1x4x4x!quant.uniform<i8:f32
!q = !quant.uniform<i8:f32, 0.5>
!b = !quant.uniform<i32:f32, 0.25>
!t = tensor<1x1x4x4xf32>
func.func @f(%x: !t) -> !t {
  %bi = arith.constant dense<3> : tensor<1xi32>
  %bq = quant.scast %bi : tensor<1xi32> to tensor<1x!b>
  %b = qfuse.dequantize %bq : tensor<1x!b> to tensor<1xf32>
  %wi = arith.constant dense<2> : tensor<1x1x1x1xi8>
  %wq = quant.scast %wi : tensor<1x1x1x1xi8> to tensor<1x1x1x1x!q>
  %w = qfuse.dequantize %wq : tensor<1x1x1x1x!q> to tensor<1x1x1x1xf32>
  %xq = qfuse.quantize %x : !t to tensor<1x1x4x4x!q>
  %xf = qfuse.dequantize %xq : tensor<1x1x4x4x!q> to !t
  %c = qfuse.conv %xf, %w, %b window <[1, 1]> : (!t, tensor<1x1x1x1xf32>, tensor<1xf32>) -> !t
  %r = qfuse.clamp %c min 0.0 max 6.0 : !t
  %y = qfuse.conv %r, %w window <[1, 1]> : (!t, tensor<1x1x1x1xf32>) -> !t
  return %y : !t
}
