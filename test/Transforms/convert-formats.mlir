// RUN: qfuse-opt %s --qfuse-convert-formats=target=tensorrt | FileCheck %s --check-prefixes=CHECK,TRT
// RUN: qfuse-opt %s --qfuse-convert-formats=target=onnxruntime | FileCheck %s --check-prefixes=CHECK,ORT

!x = tensor<1x2xf32>
!y = tensor<1x1xf32>
!s = tensor<1x1xf32>
!q = tensor<1x2xf8E4M3FN>

// CHECK-LABEL: func @middle_zero_point(
// TRT:           %[[CODES:.+]] = qfuse.constant dense<{{\[}}[-8], [7]]> : tensor<2x1xi4>
// TRT-NEXT:      %[[SCALE:.+]] = qfuse.constant dense<5.000000e-01>
// TRT-NEXT:      qfuse.dequantize_blocks %[[CODES]], %[[SCALE]] axis
// ORT:           tensor<2x1xui4>
func.func @middle_zero_point(%x: !x) -> !y {
  %codes = qfuse.constant dense<[[0], [15]]> : tensor<2x1xui4>
  %scale = qfuse.constant dense<0.5> : !s
  %zero = qfuse.constant dense<8> : tensor<1x1xui4>
  %w = qfuse.dequantize_blocks %codes, %scale, %zero axis 0 block_size 64
      : (tensor<2x1xui4>, !s, tensor<1x1xui4>) -> tensor<2x1xf32>
  %y = qfuse.matmul %x, %w : (!x, tensor<2x1xf32>) -> !y
  return %y : !y
}

// CHECK-LABEL: func @transposed_with_negative_scale(
// TRT:           qfuse.constant dense<{{\[}}[7], [-2]]> : tensor<2x1xi4>
// TRT-NEXT:      qfuse.constant dense<1.000000e+00>
// ORT:           qfuse.constant dense<{{\[}}[-7], [2]]> : tensor<2x1xi4>
// ORT-NEXT:      qfuse.constant dense<-1.000000e+00>
// CHECK-NOT:     transpose_weight
func.func @transposed_with_negative_scale(%x: !x) -> !y {
  %codes = qfuse.constant dense<[[-7, 2]]> : tensor<1x2xi4>
  %scale = qfuse.constant dense<-1.0> : !s
  %w = qfuse.dequantize_blocks %codes, %scale axis 1 block_size 64 : (tensor<1x2xi4>, !s) -> !x
  %y = qfuse.matmul %x, %w transpose_weight : (!x, !x) -> !y
  return %y : !y
}

// CHECK-LABEL: func @relu_after_blocks(
// CHECK:         %[[Y:.+]] = qfuse.matmul
// ORT-NEXT:      qfuse.leaky_relu %[[Y]]
// TRT-NEXT:      qfuse.clamp %[[Y]]
func.func @relu_after_blocks(%x: !x) -> !y {
  %codes = qfuse.constant dense<1> : tensor<2x1xi4>
  %scale = qfuse.constant dense<0.5> : !s
  %w = qfuse.dequantize_blocks %codes, %scale axis 0 block_size 64
      : (tensor<2x1xi4>, !s) -> tensor<2x1xf32>
  %y = qfuse.matmul %x, %w : (!x, tensor<2x1xf32>) -> !y
  %relu = qfuse.clamp %y min 0.0 : !y
  %tanh = qfuse.tanh %relu : !y
  return %tanh : !y
}

// CHECK-LABEL: func @relu_before_float8(
// ORT:           %[[SHIELD:.+]] = qfuse.leaky_relu
// ORT:           qfuse.quantize_float8 %[[SHIELD]]
// TRT-NOT:       leaky_relu
func.func @relu_before_float8(%x: !x, %scale: tensor<f32>) -> !q {
  %relu = qfuse.clamp %x min 0.0 : !x
  %q = qfuse.quantize_float8 %relu, %scale : (!x, tensor<f32>) -> !q
  return %q : !q
}

// CHECK-LABEL: func @tanh_before_float8(
// CHECK-NOT:     leaky_relu
func.func @tanh_before_float8(%x: !x, %scale: tensor<f32>) -> !q {
  %tanh = qfuse.tanh %x : !x
  %q = qfuse.quantize_float8 %tanh, %scale : (!x, tensor<f32>) -> !q
  return %q : !q
}
