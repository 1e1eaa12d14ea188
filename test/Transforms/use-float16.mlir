// RUN: qfuse-opt %s --qfuse-use-float16=target=tensorrt-fp16 | FileCheck %s

// RUN: qfuse-opt %s -o %t
// RUN: qfuse-opt %s --qfuse-use-float16=target=tensorrt | diff %t -

!f = tensor<2xf32>
!q = tensor<2x!quant.uniform<i8:f32, 0.1>>

// The scale is rounded up to a float16.
// CHECK-LABEL: func @ends_stay_single(%arg0: tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT:    qfuse.math cast %arg0 {{.*}} -> tensor<2xf16>
// CHECK-NEXT:    qfuse.quantize {{.*}} tensor<2xf16> to {{.*}}0.10003{{[0-9]*}}>
// CHECK-NEXT:    qfuse.dequantize {{.*}} to tensor<2xf16>
// CHECK-NEXT:    qfuse.tanh {{.*}} tensor<2xf16>
// CHECK-NEXT:    qfuse.math cast {{.*}} -> tensor<2xf32>
func.func @ends_stay_single(%x: !f) -> !f {
  %0 = qfuse.quantize %x : !f to !q
  %1 = qfuse.dequantize %0 : !q to !f
  %2 = qfuse.tanh %1 : !f
  return %2 : !f
}

// CHECK-LABEL: func @too_large_or_unknown(
// CHECK-NOT:     xf16
func.func @too_large_or_unknown(%x: !f) -> !f {
  %0 = qfuse.constant dense<1.0e5> : !f
  %1 = qfuse.mul %x, %0 : (!f, !f) -> !f
  %2 = qfuse.opaque "Exp"(%1) : (!f) -> !f
  return %2 : !f
}
