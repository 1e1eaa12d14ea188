// RUN: qfuse-opt %s --split-input-file --convert-qfuse-to-kernels --qkernel-assign-layouts --qkernel-assign-buffers \
// RUN:   | qfuse-opt --split-input-file | FileCheck %s --implicit-check-not=qkernel.task

// CHECK-LABEL: func @moves_become_views
// CHECK:         %[[OUT:.+]] = memref.alloc() : memref<48xi8>
// CHECK:         qkernel.task {{.*}} outs(%[[OUT]] : {{.*}}<f32 at 0 shape [2, 3] strides [1, 2]
// CHECK:           math.tanh
// CHECK:         qkernel.task {{.*}} outs(%[[OUT]] : {{.*}}<f32 at 6 shape [3, 2] strides [2, 1]
// CHECK:           math.exp
func.func @moves_become_views(%x: tensor<2x3xf32>, %y: tensor<3x2xf32>) -> tensor<6x2xf32> {
  %0 = qfuse.tanh %x : tensor<2x3xf32>
  %1 = qfuse.transpose %0 permutation [1, 0] : tensor<2x3xf32> to tensor<3x2xf32>
  %2 = qfuse.sigmoid %y : tensor<3x2xf32>
  %3 = qfuse.concat %1, %2 axis 0 : (tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<6x2xf32>
  return %3 : tensor<6x2xf32>
}

// -----

// CHECK-LABEL: func @what_no_kernel_writes_is_copied
// CHECK:         qkernel.task
// CHECK-NEXT:    ^bb0(%[[IN:.+]]: tensor<2x3xf32>)
// CHECK-NEXT:    qkernel.write %[[IN]]
func.func @what_no_kernel_writes_is_copied(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %0 = qfuse.transpose %x permutation [1, 0] : tensor<2x3xf32> to tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}
