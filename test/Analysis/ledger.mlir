// An edit is recorded under its id. Denying the id or the rule makes it a
// refusal, and denying another id does not.
// RUN: qfuse-opt %s --qfuse-propagate-qdq | FileCheck %s --check-prefix=MADE
// RUN: qfuse-opt %s --qfuse-propagate-qdq=keep=hoist-quantize:other \
// RUN:   | FileCheck %s --check-prefix=MADE
// RUN: qfuse-opt %s --qfuse-propagate-qdq=keep=hoist-quantize:pool \
// RUN:   | FileCheck %s --check-prefix=KEPT
// RUN: qfuse-opt %s --qfuse-propagate-qdq=keep=hoist-quantize \
// RUN:   | FileCheck %s --check-prefix=KEPT

// A refusal that is repeated is listed once. One that no longer holds is dropped.
// RUN: qfuse-opt %s --qfuse-propagate-qdq=keep=hoist-quantize \
// RUN:   --qfuse-propagate-qdq=keep=hoist-quantize | FileCheck %s --check-prefix=KEPT
// RUN: qfuse-opt %s --qfuse-propagate-qdq=keep=hoist-quantize \
// RUN:   --qfuse-propagate-qdq | FileCheck %s --check-prefix=MADE

// MADE-NOT: refused
// MADE:     exact{{[^>]*}}rule = "hoist-quantize", subject = "pool"
// MADE-NOT: refused
// MADE:     qfuse.quantize
// MADE:     qfuse.max_pool

// KEPT:     refused{{[^>]*}}rule = "hoist-quantize", subject = "pool"
// KEPT-NOT: hoist-quantize
// KEPT:     qfuse.max_pool
// KEPT:     qfuse.quantize
!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x4xf32>) -> tensor<1x2x3x3x!q> {
  %w = qfuse.constant dense<1.0> : tensor<2x2x1x1xf32>
  %c = qfuse.conv %x, %w window <[1, 1]> : (tensor<1x2x4x4xf32>, tensor<2x2x1x1xf32>) -> tensor<1x2x4x4xf32>
  %p = qfuse.max_pool %c window <[2, 2]> {qfuse.id = "pool"} : tensor<1x2x4x4xf32> to tensor<1x2x3x3xf32>
  %y = qfuse.quantize %p : tensor<1x2x3x3xf32> to tensor<1x2x3x3x!q>
  return %y : tensor<1x2x3x3x!q>
}
