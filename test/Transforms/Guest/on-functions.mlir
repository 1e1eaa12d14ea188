// The pipeline runs on functions, and each then holds its own ledger.
// RUN: qfuse-opt %s --pass-pipeline='builtin.module(func.func(qfuse-optimize))' | FileCheck %s
// RUN: qfuse-opt %s --pass-pipeline='builtin.module(func.func(qfuse-optimize),qfuse-print-statistics)' \
// RUN:   -o %t 2>&1 | FileCheck %s --check-prefix=COUNT

// CHECK: func.func @f{{.*}} attributes {qfuse.ledger
// CHECK-NOT: batch_norm
// CHECK:      qfuse.supergroup
// CHECK-NEXT:   conv
// CHECK-NEXT:   clamp
// CHECK-NEXT:   quantize
// CHECK:      qfuse.max_pool {{.*}}!quant.uniform
// COUNT: 1 qfuse-fold-batch-norm fold-batch-norm (rounding)
!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x4xf32>) -> tensor<1x2x4x4x!q> {
  %w = qfuse.constant dense<[[[[1.0]], [[2.0]]], [[[3.0]], [[4.0]]]]> : tensor<2x2x1x1xf32>
  %g = qfuse.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %c = qfuse.conv %x, %w window <[1, 1]> : (tensor<1x2x4x4xf32>, tensor<2x2x1x1xf32>) -> tensor<1x2x4x4xf32>
  %n = qfuse.batch_norm %c, %g, %g, %g, %g epsilon 1.0 : (tensor<1x2x4x4xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2x4x4xf32>
  %a = qfuse.clamp %n min 0.0 : tensor<1x2x4x4xf32>
  %p = qfuse.max_pool %a window <[1, 1]> : tensor<1x2x4x4xf32> to tensor<1x2x4x4xf32>
  %y = qfuse.quantize %p : tensor<1x2x4x4xf32> to tensor<1x2x4x4x!q>
  return %y : tensor<1x2x4x4x!q>
}
