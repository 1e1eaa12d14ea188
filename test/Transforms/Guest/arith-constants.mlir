// Any constant-like op is a constant.
// RUN: qfuse-opt %s --qfuse-optimize | FileCheck %s

// CHECK-NOT: batch_norm
// CHECK:      qfuse.supergroup
// CHECK-NEXT:   conv
// CHECK-NEXT:   clamp
// CHECK-NEXT:   quantize
// CHECK:      qfuse.max_pool {{.*}}!quant.uniform
!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x4xf32>) -> tensor<1x2x4x4x!q> {
  %w = arith.constant dense<[[[[1.0]], [[2.0]]], [[[3.0]], [[4.0]]]]> : tensor<2x2x1x1xf32>
  %g = arith.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %c = qfuse.conv %x, %w window <[1, 1]> : (tensor<1x2x4x4xf32>, tensor<2x2x1x1xf32>) -> tensor<1x2x4x4xf32>
  %n = qfuse.batch_norm %c, %g, %g, %g, %g epsilon 1.0 : (tensor<1x2x4x4xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2x4x4xf32>
  %a = qfuse.clamp %n min 0.0 : tensor<1x2x4x4xf32>
  %p = qfuse.max_pool %a window <[1, 1]> : tensor<1x2x4x4xf32> to tensor<1x2x4x4xf32>
  %y = qfuse.quantize %p : tensor<1x2x4x4xf32> to tensor<1x2x4x4x!q>
  return %y : tensor<1x2x4x4x!q>
}
