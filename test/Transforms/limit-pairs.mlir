// RUN: qfuse-opt %s --qfuse-legalize=target=onnxruntime | FileCheck %s
// RUN: qfuse-opt %s --qfuse-legalize="target=onnxruntime exact" | FileCheck %s --check-prefix=EXACT

// With VNNI no sum saturates.
// RUN: qfuse-opt %s -o %t
// RUN: qfuse-opt %s --qfuse-legalize=target=onnxruntime-vnni | diff %t -

!u = !quant.uniform<u8:f32, 0.5:128>
!i = !quant.uniform<i8:f32, 0.25>

// The first pair adds up to 129. One of its weights gives way, which costs less
// than rounding all the others again on a coarser scale.
// CHECK-LABEL: func @slightly_over(
// CHECK:         qfuse.constant dense<{{\[}}[100], [28], [127], [-127], [64], [-65], [60], [-70]]> : tensor<8x1xi8>
// EXACT-LABEL: func @slightly_over(
// EXACT:         qfuse.constant dense<{{\[}}[228], [157], [255], [1], [192], [63], [188], [58]]> : tensor<8x1xui8>
func.func @slightly_over(%codes: tensor<1x8x!u>) -> tensor<1x1xf32> {
  %x = qfuse.dequantize %codes : tensor<1x8x!u> to tensor<1x8xf32>
  %0 = qfuse.constant dense<[[100], [29], [127], [-127], [64], [-65], [60], [-70]]> : tensor<8x1xi8> as tensor<8x1x!i>
  %w = qfuse.dequantize %0 : tensor<8x1x!i> to tensor<8x1xf32>
  %1 = qfuse.matmul %x, %w : (tensor<1x8xf32>, tensor<8x1xf32>) -> tensor<1x1xf32>
  return %1 : tensor<1x1xf32>
}

// Weights that are all large lose little on a coarser scale.
// CHECK-LABEL: func @far_over(
// CHECK:         qfuse.constant dense<64> : tensor<4x1xi8> {{.*}}<i8:f32, 0.49
func.func @far_over(%codes: tensor<1x4x!u>) -> tensor<1x1xf32> {
  %x = qfuse.dequantize %codes : tensor<1x4x!u> to tensor<1x4xf32>
  %0 = qfuse.constant dense<127> : tensor<4x1xi8> as tensor<4x1x!i>
  %w = qfuse.dequantize %0 : tensor<4x1x!i> to tensor<4x1xf32>
  %1 = qfuse.matmul %x, %w : (tensor<1x4xf32>, tensor<4x1xf32>) -> tensor<1x1xf32>
  return %1 : tensor<1x1xf32>
}

// The two large weights are neighbours, but in different pairs.
// CHECK-LABEL: func @across_pairs(
// CHECK:         qfuse.constant dense<{{\[}}[1], [127], [127], [1]]> : tensor<4x1xi8>
func.func @across_pairs(%codes: tensor<1x4x!u>) -> tensor<1x1xf32> {
  %x = qfuse.dequantize %codes : tensor<1x4x!u> to tensor<1x4xf32>
  %0 = qfuse.constant dense<[[1], [127], [127], [1]]> : tensor<4x1xi8> as tensor<4x1x!i>
  %w = qfuse.dequantize %0 : tensor<4x1x!i> to tensor<4x1xf32>
  %1 = qfuse.matmul %x, %w : (tensor<1x4xf32>, tensor<4x1xf32>) -> tensor<1x1xf32>
  return %1 : tensor<1x1xf32>
}
