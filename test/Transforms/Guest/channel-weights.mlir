// A weight keeps its scales, whether an arith.constant or an argument holds it.
// RUN: qfuse-opt %s --qfuse-optimize=target=onnxruntime | FileCheck %s
// RUN: qfuse-opt %s --qfuse-optimize=target=tensorrt | FileCheck %s

// CHECK-LABEL: func @f
// CHECK:         qfuse.supergroup({{.*}}tensor<2x2x!quant.uniform<i8:f32:1, {
!q = !quant.uniform<i8:f32, 0.5>
!w = tensor<2x2x!quant.uniform<i8:f32:1, {0.001, 1.0}>>
func.func @f(%x: tensor<1x2x!q>) -> tensor<1x2xf32> {
  %c = arith.constant dense<[[0.1, 100.0], [-0.12, 50.0]]> : tensor<2x2xf32>
  %wq = qfuse.quantize %c : tensor<2x2xf32> to !w
  %w = qfuse.dequantize %wq : !w to tensor<2x2xf32>
  %xf = qfuse.dequantize %x : tensor<1x2x!q> to tensor<1x2xf32>
  %y = qfuse.matmul %xf, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}

// CHECK-LABEL: func @passed_in
// CHECK:         qfuse.quantize {{.*}} to tensor<2x2x!quant.uniform<i8:f32:1, {1.000000e-03,1.000000e+00}>>
func.func @passed_in(%x: tensor<1x2xf32>, %c: tensor<2x2xf32>) -> tensor<1x2xf32> {
  %wq = qfuse.quantize %c : tensor<2x2xf32> to !w
  %w = qfuse.dequantize %wq : !w to tensor<2x2xf32>
  %y = qfuse.matmul %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}
