// RUN: qfuse-opt %s --qfuse-quantize-weights='weights=int8 only=large,small' | FileCheck %s

// Only a weight that is listed and large is stored as codes.
// CHECK-LABEL: func @main(
// CHECK:         qfuse.math cast {{.*}}(tensor<256x256xi8>)
// CHECK-NOT:     xi8>
func.func @main(%x: tensor<1x256xf32>) -> tensor<1x16xf32> {
  %u = qfuse.constant dense<1.0> : tensor<256x256xf32>
  %v = qfuse.constant dense<2.0> : tensor<256x256xf32>
  %w = qfuse.constant dense<3.0> : tensor<256x16xf32>
  %0 = qfuse.matmul %x, %u {qfuse.id = "large"} : (tensor<1x256xf32>, tensor<256x256xf32>) -> tensor<1x256xf32>
  %1 = qfuse.matmul %0, %v {qfuse.id = "other"} : (tensor<1x256xf32>, tensor<256x256xf32>) -> tensor<1x256xf32>
  %2 = qfuse.matmul %1, %w {qfuse.id = "small"} : (tensor<1x256xf32>, tensor<256x16xf32>) -> tensor<1x16xf32>
  return %2 : tensor<1x16xf32>
}
