// RUN: qfuse-opt %s --split-input-file --convert-qfuse-to-kernels --qkernel-assign-layouts | FileCheck %s

// CHECK-LABEL: func @a_pool_wants_its_channels
// CHECK-SAME:    qkernel.layouts = [#qkernel.layout<packed = 3, wanted = true>]
// CHECK:         qfuse.transpose {{.*}}#qkernel.layout<packed = 1, wanted = true>
// CHECK:         qkernel.max_pool {{.*}}#qkernel.layout<packed = 1>
func.func @a_pool_wants_its_channels(%x: tensor<1x4x4x8xf32>) -> tensor<1x8x3x3xf32> {
  %0 = qfuse.transpose %x permutation [0, 3, 1, 2] : tensor<1x4x4x8xf32> to tensor<1x8x4x4xf32>
  %1 = qfuse.max_pool %0 window <[2, 2]> : tensor<1x8x4x4xf32> to tensor<1x8x3x3xf32>
  return %1 : tensor<1x8x3x3xf32>
}

// -----

// CHECK-LABEL: func @a_map_wants_nothing
// CHECK-NOT:     qkernel.layout
func.func @a_map_wants_nothing(%x: tensor<1x8x4x4xf32>) -> tensor<1x8x4x4xf32> {
  %0 = qfuse.tanh %x : tensor<1x8x4x4xf32>
  return %0 : tensor<1x8x4x4xf32>
}
