// Upstream's folders leave a constant of codes alone.
// RUN: qfuse-opt %s --canonicalize | FileCheck %s

// CHECK:      qfuse.constant
// CHECK-NEXT: tensor.collapse_shape
!q = !quant.uniform<i8:f32, 0.5>
func.func @f() -> tensor<4x!q> {
  %w = qfuse.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8> as tensor<2x2x!q>
  %y = tensor.collapse_shape %w [[0, 1]] : tensor<2x2x!q> into tensor<4x!q>
  return %y : tensor<4x!q>
}
