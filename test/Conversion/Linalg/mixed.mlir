// The lowering leaves the host's ops in place.
// RUN: qfuse-opt %s --qfuse-optimize --convert-qfuse-to-linalg | FileCheck %s --implicit-check-not=qfuse. --implicit-check-not=quant.

// CHECK: -> tensor<4xi8>
// CHECK: math.tanh
// CHECK: tensor.collapse_shape {{.*}} into tensor<4xi8>
!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<2x2xf32>) -> tensor<4x!q> {
  %a = qfuse.tanh %x : tensor<2x2xf32>
  %b = tensor.collapse_shape %a [[0, 1]] : tensor<2x2xf32> into tensor<4xf32>
  %y = qfuse.quantize %b : tensor<4xf32> to tensor<4x!q>
  return %y : tensor<4x!q>
}
