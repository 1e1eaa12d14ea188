// RUN: qfuse-opt %s --split-input-file --convert-qfuse-to-kernels | FileCheck %s

// A layer between two FP8 factors multiplies their codes, and scales its sums.
// CHECK-LABEL: func @float8_product
// CHECK:         %[[CODES:.*]] = qkernel.map
// CHECK:           qkernel.round_float8 %{{.*}} to f8E4M3FN
// CHECK:         qkernel.matmul %[[CODES]], %{{.*}} {qkernel.float8 = [f8E4M3FN, f8E5M2]}
// CHECK:           arith.constant 1.250000e-01
func.func @float8_product(%x: tensor<4x8xf32>) -> tensor<4x2xf32> {
  %half = qfuse.constant dense<0.5> : tensor<f32>
  %quarter = qfuse.constant dense<0.25> : tensor<f32>
  %codes = qfuse.constant dense<3.0> : tensor<8x2xf8E5M2>
  %q = qfuse.quantize_float8 %x, %half : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf8E4M3FN>
  %a = qfuse.dequantize_float8 %q, %half : (tensor<4x8xf8E4M3FN>, tensor<f32>) -> tensor<4x8xf32>
  %w = qfuse.dequantize_float8 %codes, %quarter : (tensor<8x2xf8E5M2>, tensor<f32>) -> tensor<8x2xf32>
  %y = qfuse.matmul %a, %w : (tensor<4x8xf32>, tensor<8x2xf32>) -> tensor<4x2xf32>
  return %y : tensor<4x2xf32>
}

// -----

// Scales along the summed axis cannot wait for the sums.
// CHECK-LABEL: func @scales_along_the_sum
// CHECK-NOT:     qkernel.float8
// CHECK:         return
func.func @scales_along_the_sum(%x: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %half = qfuse.constant dense<0.5> : tensor<f32>
  %scales = qfuse.constant dense<[0.25, 2.0]> : tensor<2xf32>
  %codes = qfuse.constant dense<3.0> : tensor<2x2xf8E4M3FN>
  %q = qfuse.quantize_float8 %x, %half : (tensor<4x2xf32>, tensor<f32>) -> tensor<4x2xf8E4M3FN>
  %a = qfuse.dequantize_float8 %q, %half : (tensor<4x2xf8E4M3FN>, tensor<f32>) -> tensor<4x2xf32>
  %w = qfuse.dequantize_float8 %codes, %scales axis 0 : (tensor<2x2xf8E4M3FN>, tensor<2xf32>) -> tensor<2x2xf32>
  %y = qfuse.matmul %a, %w : (tensor<4x2xf32>, tensor<2x2xf32>) -> tensor<4x2xf32>
  return %y : tensor<4x2xf32>
}
