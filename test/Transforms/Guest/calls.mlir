// Calls can be inlined, and are lowered as calls if they are not.
// RUN: qfuse-opt %s --inline --qfuse-optimize | FileCheck %s --implicit-check-not=call
// RUN: qfuse-opt %s --qfuse-optimize --inline --qfuse-dissolve-supergroups | FileCheck %s --check-prefix=FLAT
// RUN: qfuse-opt %s --qfuse-optimize --convert-qfuse-to-linalg | FileCheck %s --check-prefix=CALL

// CHECK-NOT: batch_norm
// CHECK:      qfuse.supergroup
// CHECK-NEXT:   conv
// CHECK-NEXT:   clamp
// CHECK-NEXT:   quantize
// CHECK:      qfuse.max_pool {{.*}}!quant.uniform
// FLAT-NOT: qfuse.supergroup
// FLAT:     qfuse.conv
// CALL:     call @g(%arg0) : (tensor<1x2x4x4xf32>) -> tensor<1x2x4x4xi8>
!q = !quant.uniform<i8:f32, 0.5>
!t = tensor<1x2x4x4xf32>
!tq = tensor<1x2x4x4x!q>
func.func private @g(%x: tensor<1x2x4x4xf32>) -> tensor<1x2x4x4x!q> {
  %w = qfuse.constant dense<[[[[1.0]], [[2.0]]], [[[3.0]], [[4.0]]]]> : tensor<2x2x1x1xf32>
  %g = qfuse.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %c = qfuse.conv %x, %w window <[1, 1]> : (tensor<1x2x4x4xf32>, tensor<2x2x1x1xf32>) -> tensor<1x2x4x4xf32>
  %n = qfuse.batch_norm %c, %g, %g, %g, %g epsilon 1.0 : (tensor<1x2x4x4xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2x4x4xf32>
  %a = qfuse.clamp %n min 0.0 : tensor<1x2x4x4xf32>
  %p = qfuse.max_pool %a window <[1, 1]> : tensor<1x2x4x4xf32> to tensor<1x2x4x4xf32>
  %y = qfuse.quantize %p : tensor<1x2x4x4xf32> to tensor<1x2x4x4x!q>
  return %y : tensor<1x2x4x4x!q>
}
func.func @f(%x: !t) -> !tq {
 %y = call @g(%x) : (!t) -> !tq
 return %y : !tq
}
