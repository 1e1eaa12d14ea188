// Without names or locations, an edit goes by its function and a number.
// RUN: qfuse-opt %s --strip-debuginfo --qfuse-optimize | FileCheck %s
// RUN: qfuse-opt %s --strip-debuginfo --qfuse-optimize=keep=fold-batch-norm:@g \
// RUN:   | FileCheck %s --check-prefix=KEPT

// CHECK: rule = "fold-batch-norm", subject = "@f"
// CHECK: rule = "fold-batch-norm", subject = "@g"
// CHECK: rule = "hoist-quantize", subject = "@f"
// CHECK: rule = "hoist-quantize", subject = "@g"
// CHECK: rule = "fuse", subject = "@f"
// CHECK: rule = "fuse", subject = "@g"
// KEPT: func.func @f
// KEPT-NOT: batch_norm
// KEPT: func.func @g
// KEPT: batch_norm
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
func.func @g(%x: tensor<1x2x4x4xf32>) -> tensor<1x2x4x4x!q> {
  %w = qfuse.constant dense<[[[[1.0]], [[2.0]]], [[[3.0]], [[4.0]]]]> : tensor<2x2x1x1xf32>
  %g = qfuse.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %c = qfuse.conv %x, %w window <[1, 1]> : (tensor<1x2x4x4xf32>, tensor<2x2x1x1xf32>) -> tensor<1x2x4x4xf32>
  %n = qfuse.batch_norm %c, %g, %g, %g, %g epsilon 1.0 : (tensor<1x2x4x4xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2x4x4xf32>
  %a = qfuse.clamp %n min 0.0 : tensor<1x2x4x4xf32>
  %p = qfuse.max_pool %a window <[1, 1]> : tensor<1x2x4x4xf32> to tensor<1x2x4x4xf32>
  %y = qfuse.quantize %p : tensor<1x2x4x4xf32> to tensor<1x2x4x4x!q>
  return %y : tensor<1x2x4x4x!q>
}
