// RUN: qfuse-opt %s --qfuse-legalize=target=cuda | FileCheck %s

// ONNX Runtime wants these forms.
// RUN: qfuse-opt %s --qfuse-legalize=target=onnxruntime | FileCheck %s --check-prefix=ORT
// ORT-LABEL: func @padded_channel(
// ORT:         qfuse.pad

!u = !quant.uniform<u8:f32, 0.5:128>
!i = !quant.uniform<i8:f32, 0.25>

// CHECK-LABEL: func @padded_channel(
// CHECK-NOT:     qfuse.pad
// CHECK:         qfuse.conv {{.*}} (tensor<1x3x8xf32>, tensor<1x3x1xf32>)
func.func @padded_channel(%codes: tensor<1x3x8x!u>) -> tensor<1x1x8xf32> {
  %0 = qfuse.pad %codes constant pads [0, 0, 0, 0, 1, 0] : tensor<1x3x8x!u> to tensor<1x4x8x!u>
  %x = qfuse.dequantize %0 : tensor<1x4x8x!u> to tensor<1x4x8xf32>
  %1 = qfuse.constant dense<[[[1], [2], [3], [0]]]> : tensor<1x4x1xi8> as tensor<1x4x1x!i>
  %w = qfuse.dequantize %1 : tensor<1x4x1x!i> to tensor<1x4x1xf32>
  %2 = qfuse.conv %x, %w window <[1]> : (tensor<1x4x8xf32>, tensor<1x4x1xf32>) -> tensor<1x1x8xf32>
  return %2 : tensor<1x1x8xf32>
}

// CHECK-LABEL: func @padding_has_a_weight(
// CHECK:         qfuse.pad
func.func @padding_has_a_weight(%codes: tensor<1x3x8x!u>) -> tensor<1x1x8xf32> {
  %0 = qfuse.pad %codes constant pads [0, 0, 0, 0, 1, 0] : tensor<1x3x8x!u> to tensor<1x4x8x!u>
  %x = qfuse.dequantize %0 : tensor<1x4x8x!u> to tensor<1x4x8xf32>
  %1 = qfuse.constant dense<1> : tensor<1x4x1xi8> as tensor<1x4x1x!i>
  %w = qfuse.dequantize %1 : tensor<1x4x1x!i> to tensor<1x4x1xf32>
  %2 = qfuse.conv %x, %w window <[1]> : (tensor<1x4x8xf32>, tensor<1x4x1xf32>) -> tensor<1x1x8xf32>
  return %2 : tensor<1x1x8xf32>
}

// CHECK-LABEL: func @activation_on_tokens(
// CHECK:         %[[Y:.+]] = qfuse.matmul {{.*}} -> tensor<2x3x2xf32>
// CHECK-NEXT:    %[[SUM:.+]] = qfuse.add %[[Y]]
// CHECK-NEXT:    qfuse.tanh %[[SUM]]
func.func @activation_on_tokens(%x: tensor<6x2xf32>) -> tensor<2x3x2xf32> {
  %0 = qfuse.constant dense<1> : tensor<2x2xi8> as tensor<2x2x!i>
  %w = qfuse.dequantize %0 : tensor<2x2x!i> to tensor<2x2xf32>
  %b = qfuse.constant dense<1.0> : tensor<2xf32>
  %1 = qfuse.matmul %x, %w, %b : (tensor<6x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<6x2xf32>
  %2 = qfuse.reshape %1 : tensor<6x2xf32> to tensor<2x3x2xf32>
  %3 = qfuse.tanh %2 : tensor<2x3x2xf32>
  return %3 : tensor<2x3x2xf32>
}

// CHECK-LABEL: func @nothing_to_join(
// CHECK:         qfuse.matmul {{.*}} -> tensor<6x2xf32>
func.func @nothing_to_join(%x: tensor<6x2xf32>) -> tensor<2x3x2xf32> {
  %0 = qfuse.constant dense<1> : tensor<2x2xi8> as tensor<2x2x!i>
  %w = qfuse.dequantize %0 : tensor<2x2x!i> to tensor<2x2xf32>
  %b = qfuse.constant dense<1.0> : tensor<2xf32>
  %1 = qfuse.matmul %x, %w, %b : (tensor<6x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<6x2xf32>
  %2 = qfuse.reshape %1 : tensor<6x2xf32> to tensor<2x3x2xf32>
  return %2 : tensor<2x3x2xf32>
}
