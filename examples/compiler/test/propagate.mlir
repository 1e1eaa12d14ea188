// RUN: toy-opt %s --toy-compile | FileCheck %s

!q = !quant.uniform<i8:f32:0, {0.5, 0.25}>

// CHECK-LABEL: func @crosses
// CHECK-NEXT: toy.roll %arg0
// CHECK:      qfuse.dequantize
func.func @crosses(%codes: tensor<2x4x!q>) -> tensor<2x4xf32> {
  %0 = qfuse.dequantize %codes : tensor<2x4x!q> to tensor<2x4xf32>
  %1 = toy.roll %0 axis 1 : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}

// CHECK-LABEL: func @rolls_the_channels
// CHECK:      qfuse.dequantize
// CHECK:      toy.roll {{.*}} -> tensor<2x4xf32>
func.func @rolls_the_channels(%codes: tensor<2x4x!q>) -> tensor<2x4xf32> {
  %0 = qfuse.dequantize %codes : tensor<2x4x!q> to tensor<2x4xf32>
  %1 = toy.roll %0 axis 0 : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}
