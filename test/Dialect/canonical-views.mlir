// Views that change nothing go, and so does an unread standard node.
// RUN: qfuse-opt %s --canonicalize | FileCheck %s

// CHECK:      func.func @main
// CHECK-NEXT:   return %arg0, %arg0, %arg0
func.func @main(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) {
  %0 = qfuse.transpose %x permutation [1, 0] : tensor<2x3xf32> to tensor<3x2xf32>
  %1 = qfuse.transpose %0 permutation [1, 0] : tensor<3x2xf32> to tensor<2x3xf32>
  %2 = qfuse.reshape %x : tensor<2x3xf32> to tensor<2x3xf32>
  %3 = qfuse.concat %x axis 0 : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %dead = qfuse.opaque "Sqrt"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %1, %2, %3 : tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>
}

// CHECK-LABEL: func @chains
// CHECK-NEXT:    qfuse.transpose %arg0 permutation [2, 0, 1]
// CHECK-NEXT:    qfuse.reshape %arg0 : tensor<2x3x4xf32> to tensor<24xf32>
// CHECK-NEXT:    qfuse.opaque "com.example.Log"
// CHECK-NEXT:    return
func.func @chains(%x: tensor<2x3x4xf32>) -> (tensor<4x2x3xf32>, tensor<24xf32>) {
  %0 = qfuse.transpose %x permutation [1, 2, 0] : tensor<2x3x4xf32> to tensor<3x4x2xf32>
  %1 = qfuse.transpose %0 permutation [1, 2, 0] : tensor<3x4x2xf32> to tensor<4x2x3xf32>
  %2 = qfuse.reshape %x : tensor<2x3x4xf32> to tensor<6x4xf32>
  %3 = qfuse.reshape %2 : tensor<6x4xf32> to tensor<24xf32>
  %4 = qfuse.opaque "com.example.Log"(%x) : (tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  return %1, %3 : tensor<4x2x3xf32>, tensor<24xf32>
}
