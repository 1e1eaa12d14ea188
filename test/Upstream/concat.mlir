// Scales are unified across upstream's concat.
// RUN: qfuse-opt %s --convert-quant-to-qfuse --qfuse-optimize | FileCheck %s

// CHECK-COUNT-2: qfuse.quantize {{.*}}5.000000e-01
// CHECK:         tensor.concat {{.*}} -> tensor<4xi8>
// CHECK-NOT:     qfuse.quantize
!a = tensor<2x!quant.uniform<i8:f32, 0.5>>
!b = tensor<2x!quant.uniform<i8:f32, 0.4>>
!c = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func @f(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<4xf32> {
  %xq = quant.qcast %x : tensor<2xf32> to !a
  %xf = quant.dcast %xq : !a to tensor<2xf32>
  %yq = quant.qcast %y : tensor<2xf32> to !b
  %yf = quant.dcast %yq : !b to tensor<2xf32>
  %c = tensor.concat dim(0) %xf, %yf : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %cq = quant.qcast %c : tensor<4xf32> to !c
  %cf = quant.dcast %cq : !c to tensor<4xf32>
  return %cf : tensor<4xf32>
}
