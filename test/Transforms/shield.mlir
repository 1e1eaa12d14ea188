// RUN: qfuse-opt %s --qfuse-legalize=target=onnxruntime | FileCheck %s

// Only ONNX Runtime needs shields.
// RUN: qfuse-opt %s --qfuse-legalize=target=tensorrt | FileCheck %s --check-prefix=OTHER
// OTHER-NOT: qfuse.leaky_relu

!f = tensor<1x1x4xf32>
!q = tensor<1x1x4x!quant.uniform<u8:f32, 0.5:128>>
!w = tensor<1x1x1x!quant.uniform<i8:f32, 1.0e-6>>

// The runtime would quantize this weight on its own.
// CHECK-LABEL: func @float_weight(
// CHECK:         %[[X:.+]] = qfuse.leaky_relu %{{.+}} alpha 1.0
// CHECK:         qfuse.conv %[[X]]
func.func @float_weight(%codes: !q) -> !q {
  %x = qfuse.dequantize %codes : !q to !f
  %w = qfuse.constant dense<0.3> : tensor<1x1x1xf32>
  %0 = qfuse.conv %x, %w window <[1]> : (!f, tensor<1x1x1xf32>) -> !f
  %1 = qfuse.quantize %0 : !f to !q
  return %1 : !q
}

// Without a quantizer behind it, the runtime leaves the layer alone.
// CHECK-LABEL: func @float_weight_and_result(
// CHECK-NOT:     qfuse.leaky_relu
func.func @float_weight_and_result(%codes: !q) -> !f {
  %x = qfuse.dequantize %codes : !q to !f
  %w = qfuse.constant dense<0.3> : tensor<1x1x1xf32>
  %0 = qfuse.conv %x, %w window <[1]> : (!f, tensor<1x1x1xf32>) -> !f
  return %0 : !f
}

// CHECK-LABEL: func @bias_overflows(
// CHECK:         %[[X:.+]] = qfuse.leaky_relu %{{.+}} alpha 1.0
// CHECK:         qfuse.conv %[[X]]
func.func @bias_overflows(%codes: !q) -> !q {
  %x = qfuse.dequantize %codes : !q to !f
  %0 = qfuse.constant dense<1> : tensor<1x1x1xi8> as !w
  %w = qfuse.dequantize %0 : !w to tensor<1x1x1xf32>
  %b = qfuse.constant dense<5000.0> : tensor<1xf32>
  %1 = qfuse.conv %x, %w, %b window <[1]> : (!f, tensor<1x1x1xf32>, tensor<1xf32>) -> !f
  %2 = qfuse.quantize %1 : !f to !q
  return %2 : !q
}

// CHECK-LABEL: func @bias_fits(
// CHECK-NOT:     qfuse.leaky_relu
func.func @bias_fits(%codes: !q) -> !q {
  %x = qfuse.dequantize %codes : !q to !f
  %0 = qfuse.constant dense<1> : tensor<1x1x1xi8> as !w
  %w = qfuse.dequantize %0 : !w to tensor<1x1x1xf32>
  %b = qfuse.constant dense<5.0> : tensor<1xf32>
  %1 = qfuse.conv %x, %w, %b window <[1]> : (!f, tensor<1x1x1xf32>, tensor<1xf32>) -> !f
  %2 = qfuse.quantize %1 : !f to !q
  return %2 : !q
}
