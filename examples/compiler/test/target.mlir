// RUN: toy-opt %s --qfuse-optimize=target=%S/target.json | FileCheck %s
// RUN: toy-opt %s --qfuse-optimize | FileCheck %s --check-prefix=GENERIC

// CHECK:        = tanh
// CHECK-NEXT:   toy.roll
// GENERIC:      = tanh
// GENERIC-NEXT: yield
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = qfuse.tanh %x : tensor<4xf32>
  %1 = toy.roll %0 axis 0 : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}
