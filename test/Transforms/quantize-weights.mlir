// RUN: qfuse-opt %s --qfuse-quantize-weights=block-size=16 | FileCheck %s --check-prefixes=CHECK,INT4
// RUN: qfuse-opt %s --qfuse-quantize-weights=target=tensorrt | FileCheck %s --check-prefixes=CHECK,SYMMETRIC
// RUN: qfuse-opt %s --qfuse-quantize-weights=keep=narrow-weight | FileCheck %s --check-prefixes=CHECK,WIDE
// RUN: qfuse-opt %s --qfuse-quantize-weights='weights=int8 activations=dynamic target=onnxruntime' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,DYNAMIC
// RUN: not qfuse-opt %s --qfuse-quantize-weights=activations=dynamic 2>&1 | FileCheck %s --check-prefix=ERROR

// ERROR: the target generic does not quantize activations at run time

!x = tensor<1x32xf32>
!y = tensor<1x16xf32>

// The constant is 15 steps above the zero point of int4, and 7 above zero.
// CHECK-LABEL: func @product(
// INT4:          %[[CODES:.+]] = qfuse.constant dense<7> : tensor<32x16xi4>
// INT4:          %[[SCALES:.+]] = qfuse.constant dense<7.000000e+00> : tensor<2x16xf32>
// INT4:          %[[ZEROS:.+]] = qfuse.constant dense<-8> : tensor<2x16xi4>
// INT4:          %[[W:.+]] = qfuse.dequantize_blocks %[[CODES]], %[[SCALES]], %[[ZEROS]] axis 0 block_size 16
// INT4:          qfuse.matmul %arg0, %[[W]] :
// SYMMETRIC:     %[[SCALES:.+]] = qfuse.constant dense<1.500000e+01> : tensor<1x16xf32>
// SYMMETRIC:     qfuse.dequantize_blocks %{{.+}}, %[[SCALES]] axis 0 block_size 64
// WIDE:          qfuse.constant dense<127> : tensor<32x16xi8>
// DYNAMIC:       %[[X:.+]]:3 = qfuse.opaque "DynamicQuantizeLinear"(%arg0)
// DYNAMIC:       %[[CODES:.+]] = qfuse.constant dense<64> : tensor<32x16xi8>
// DYNAMIC:       qfuse.opaque "MatMulInteger"(%[[X]]#0, %[[CODES]], %[[X]]#2,
// DYNAMIC-NOT:   qfuse.matmul
func.func @product(%x: !x) -> !y {
  %w = qfuse.constant dense<105.0> : tensor<16x32xf32>
  %y = qfuse.matmul %x, %w transpose_weight : (!x, tensor<16x32xf32>) -> !y
  return %y : !y
}

// CHECK-LABEL: func @infinite_weight(
// CHECK-NEXT:    %[[W:.+]] = qfuse.constant
// CHECK-NEXT:    qfuse.matmul %arg0, %[[W]]
func.func @infinite_weight(%x: !x) -> !y {
  %w = qfuse.constant dense<0x7F800000> : tensor<32x16xf32>
  %y = qfuse.matmul %x, %w : (!x, tensor<32x16xf32>) -> !y
  return %y : !y
}

// CHECK-LABEL: func @two_activations(
// CHECK-NEXT:    qfuse.matmul %arg0, %arg1
func.func @two_activations(%x: !x, %w: tensor<32x16xf32>) -> !y {
  %y = qfuse.matmul %x, %w : (!x, tensor<32x16xf32>) -> !y
  return %y : !y
}
