// An op that is both pointwise and commuting runs on codes, after both of its producers.
// RUN: toy-opt %s --qfuse-optimize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5>

// CHECK-COUNT-2: qfuse.supergroup
// CHECK:         toy.max {{.*}} -> tensor<4x!quant.uniform
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4x!q> {
  %a = qfuse.tanh %x : tensor<4xf32>
  %b = qfuse.sigmoid %y : tensor<4xf32>
  %m = toy.max %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %q = qfuse.quantize %m : tensor<4xf32> to tensor<4x!q>
  return %q : tensor<4x!q>
}
