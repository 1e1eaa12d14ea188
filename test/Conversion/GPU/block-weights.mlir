// RUN: qfuse-opt %s --split-input-file --convert-qfuse-to-gpu="emit=false float16" | FileCheck %s

// The kernel unpacks blocks that lie along its sum.
// CHECK-LABEL: func @along_the_sum
// CHECK:         %[[WEIGHT:.*]] = qfuse.dequantize_blocks
// CHECK:         qkernel.matmul %{{.*}}, %[[WEIGHT]]
func.func @along_the_sum(%x: tensor<1x32xf32>) -> tensor<1x32xf32> {
  %codes = qfuse.constant dense<3> : tensor<32x32xi4>
  %scales = qfuse.constant dense<0.5> : tensor<2x32xf32>
  %w = qfuse.dequantize_blocks %codes, %scales axis 0 block_size 16 : (tensor<32x32xi4>, tensor<2x32xf32>) -> tensor<32x32xf32>
  %y = qfuse.matmul %x, %w : (tensor<1x32xf32>, tensor<32x32xf32>) -> tensor<1x32xf32>
  return %y : tensor<1x32xf32>
}

// -----

// CHECK-LABEL: func @across_the_sum
// CHECK-NOT:     dequantize_blocks
// CHECK:         qfuse.constant {{.*}} : tensor<32x32xf32>
func.func @across_the_sum(%x: tensor<1x32xf32>) -> tensor<1x32xf32> {
  %codes = qfuse.constant dense<3> : tensor<32x32xi4>
  %scales = qfuse.constant dense<0.5> : tensor<32x2xf32>
  %w = qfuse.dequantize_blocks %codes, %scales axis 1 block_size 16 : (tensor<32x32xi4>, tensor<32x2xf32>) -> tensor<32x32xf32>
  %y = qfuse.matmul %x, %w : (tensor<1x32xf32>, tensor<32x32xf32>) -> tensor<1x32xf32>
  return %y : tensor<1x32xf32>
}
