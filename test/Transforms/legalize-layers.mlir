// RUN: qfuse-opt %s --qfuse-legalize=target=onnxruntime | FileCheck %s

// Other targets make none of these rewrites.
// RUN: qfuse-opt %s -o %t
// RUN: qfuse-opt %s --qfuse-legalize=target=tensorrt | diff %t -

!u = !quant.uniform<u8:f32, 0.5:128>
!i = !quant.uniform<i8:f32, 0.25>

// CHECK-LABEL: func @three_channels(
// CHECK:         %[[X:.+]] = qfuse.pad %{{.+}} constant pads [0, 0, 0, 0, 1, 0]
// CHECK:         qfuse.constant dense<{{\[\[\[}}1], [2], [3], [0]]]>
// CHECK:         qfuse.conv %[[X]]
func.func @three_channels(%codes: tensor<1x3x8x!u>) -> tensor<1x1x8x!u> {
  %x = qfuse.dequantize %codes : tensor<1x3x8x!u> to tensor<1x3x8xf32>
  %0 = qfuse.constant dense<[[[1], [2], [3]]]> : tensor<1x3x1xi8> as tensor<1x3x1x!i>
  %w = qfuse.dequantize %0 : tensor<1x3x1x!i> to tensor<1x3x1xf32>
  %1 = qfuse.conv %x, %w window <[1]> : (tensor<1x3x8xf32>, tensor<1x3x1xf32>) -> tensor<1x1x8xf32>
  %2 = qfuse.quantize %1 : tensor<1x1x8xf32> to tensor<1x1x8x!u>
  return %2 : tensor<1x1x8x!u>
}

// CHECK-LABEL: func @one_channel(
// CHECK-NOT:     qfuse.pad
func.func @one_channel(%codes: tensor<1x1x8x!u>) -> tensor<1x1x8x!u> {
  %x = qfuse.dequantize %codes : tensor<1x1x8x!u> to tensor<1x1x8xf32>
  %0 = qfuse.constant dense<1> : tensor<1x1x1xi8> as tensor<1x1x1x!i>
  %w = qfuse.dequantize %0 : tensor<1x1x1x!i> to tensor<1x1x1xf32>
  %1 = qfuse.conv %x, %w window <[1]> : (tensor<1x1x8xf32>, tensor<1x1x1xf32>) -> tensor<1x1x8xf32>
  %2 = qfuse.quantize %1 : tensor<1x1x8xf32> to tensor<1x1x8x!u>
  return %2 : tensor<1x1x8x!u>
}

// Its result has no range, so it runs in float.
// CHECK-LABEL: func @float_result(
// CHECK-NOT:     qfuse.pad
// CHECK-NOT:     qfuse.quantize
func.func @float_result(%codes: tensor<1x3x8x!u>, %0: tensor<1x3x1x!i>) -> tensor<1x1x8xf32> {
  %x = qfuse.dequantize %codes : tensor<1x3x8x!u> to tensor<1x3x8xf32>
  %w = qfuse.dequantize %0 : tensor<1x3x1x!i> to tensor<1x3x1xf32>
  %1 = qfuse.conv %x, %w window <[1]> : (tensor<1x3x8xf32>, tensor<1x3x1xf32>) -> tensor<1x1x8xf32>
  return %1 : tensor<1x1x8xf32>
}

// CHECK-LABEL: func @upsampling(
// CHECK:         qfuse.conv %{{.+}} -> tensor<1x4x3x3xf32>
// CHECK:         qfuse.transpose {{.*}} to tensor<1x1x6x6xf32>
// CHECK-NOT:     qfuse.conv_transpose
func.func @upsampling(%codes: tensor<1x4x3x3x!u>) -> tensor<1x1x6x6x!u> {
  %x = qfuse.dequantize %codes : tensor<1x4x3x3x!u> to tensor<1x4x3x3xf32>
  %0 = qfuse.constant dense<1> : tensor<4x1x2x2xi8> as tensor<4x1x2x2x!i>
  %w = qfuse.dequantize %0 : tensor<4x1x2x2x!i> to tensor<4x1x2x2xf32>
  %1 = qfuse.conv_transpose %x, %w window <[2, 2] strides [2, 2]>
      : (tensor<1x4x3x3xf32>, tensor<4x1x2x2xf32>) -> tensor<1x1x6x6xf32>
  %2 = qfuse.quantize %1 : tensor<1x1x6x6xf32> to tensor<1x1x6x6x!u>
  return %2 : tensor<1x1x6x6x!u>
}

// CHECK-LABEL: func @windows_overlap(
// CHECK:         qfuse.conv_transpose
func.func @windows_overlap(%codes: tensor<1x4x3x3x!u>) -> tensor<1x1x4x4x!u> {
  %x = qfuse.dequantize %codes : tensor<1x4x3x3x!u> to tensor<1x4x3x3xf32>
  %0 = qfuse.constant dense<1> : tensor<4x1x2x2xi8> as tensor<4x1x2x2x!i>
  %w = qfuse.dequantize %0 : tensor<4x1x2x2x!i> to tensor<4x1x2x2xf32>
  %1 = qfuse.conv_transpose %x, %w window <[2, 2]>
      : (tensor<1x4x3x3xf32>, tensor<4x1x2x2xf32>) -> tensor<1x1x4x4xf32>
  %2 = qfuse.quantize %1 : tensor<1x1x4x4xf32> to tensor<1x1x4x4x!u>
  return %2 : tensor<1x1x4x4x!u>
}

// CHECK-LABEL: func @tokens(
// CHECK:         %[[ROWS:.+]] = qfuse.reshape {{.*}} to tensor<6x2xf32>
// CHECK:         %[[Y:.+]] = qfuse.matmul %[[ROWS]], %{{.+}}, %{{.+}}
// CHECK-NEXT:    qfuse.reshape %[[Y]] {{.*}} to tensor<2x3x2xf32>
func.func @tokens(%codes: tensor<2x3x2x!u>) -> tensor<2x3x2xf32> {
  %x = qfuse.dequantize %codes : tensor<2x3x2x!u> to tensor<2x3x2xf32>
  %0 = qfuse.constant dense<1> : tensor<2x2xi8> as tensor<2x2x!i>
  %w = qfuse.dequantize %0 : tensor<2x2x!i> to tensor<2x2xf32>
  %b = qfuse.constant dense<1.0> : tensor<2xf32>
  %1 = qfuse.matmul %x, %w : (tensor<2x3x2xf32>, tensor<2x2xf32>) -> tensor<2x3x2xf32>
  %2 = qfuse.add %1, %b : (tensor<2x3x2xf32>, tensor<2xf32>) -> tensor<2x3x2xf32>
  return %2 : tensor<2x3x2xf32>
}

// CHECK-LABEL: func @addend_per_token(
// CHECK-NOT:     qfuse.reshape
func.func @addend_per_token(%codes: tensor<2x3x2x!u>) -> tensor<2x3x2xf32> {
  %x = qfuse.dequantize %codes : tensor<2x3x2x!u> to tensor<2x3x2xf32>
  %0 = qfuse.constant dense<1> : tensor<2x2xi8> as tensor<2x2x!i>
  %w = qfuse.dequantize %0 : tensor<2x2x!i> to tensor<2x2xf32>
  %b = qfuse.constant dense<1.0> : tensor<3x2xf32>
  %1 = qfuse.matmul %x, %w : (tensor<2x3x2xf32>, tensor<2x2xf32>) -> tensor<2x3x2xf32>
  %2 = qfuse.add %1, %b : (tensor<2x3x2xf32>, tensor<3x2xf32>) -> tensor<2x3x2xf32>
  return %2 : tensor<2x3x2xf32>
}

// CHECK-LABEL: func @alpha_and_beta(
// CHECK-DAG:     qfuse.constant dense<1> : tensor<2x2xi8> {{.*}}5.000000e-01>
// CHECK-DAG:     qfuse.constant dense<12> : tensor<2xi32> {{.*}}2.500000e-01>
// CHECK:         qfuse.matmul %{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}} :
func.func @alpha_and_beta(%codes: tensor<2x2x!u>) -> tensor<2x2xf32> {
  %x = qfuse.dequantize %codes : tensor<2x2x!u> to tensor<2x2xf32>
  %0 = qfuse.constant dense<1> : tensor<2x2xi8> as tensor<2x2x!i>
  %w = qfuse.dequantize %0 : tensor<2x2x!i> to tensor<2x2xf32>
  %b = qfuse.constant dense<1.0> : tensor<2xf32>
  %1 = qfuse.matmul %x, %w, %b alpha 2.0 beta 3.0
      : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}
