// RUN: qfuse-opt %s --convert-qfuse-to-kernels | FileCheck %s

!a = !quant.uniform<i8:f32, 0.5>
!b = !quant.uniform<i8:f32, 0.25:3>
!x = tensor<2x4xf32>

// CHECK-LABEL: func @above_views
// CHECK:         qkernel.matmul
// CHECK:           math.tanh
// CHECK:           qkernel.round
// CHECK:         qfuse.reshape
// CHECK-NEXT:    qfuse.transpose
// CHECK-NEXT:    return
func.func @above_views(%x: !x, %w: tensor<4x4xf32>) -> tensor<2x2x2x!a> {
  %0 = qfuse.matmul %x, %w : (!x, tensor<4x4xf32>) -> !x
  %1 = qfuse.reshape %0 : !x to tensor<2x2x2xf32>
  %2 = qfuse.transpose %1 permutation [1, 0, 2] : tensor<2x2x2xf32> to tensor<2x2x2xf32>
  %3 = qfuse.tanh %2 : tensor<2x2x2xf32>
  %4 = qfuse.quantize %3 : tensor<2x2x2xf32> to tensor<2x2x2x!a>
  return %4 : tensor<2x2x2x!a>
}

// CHECK-LABEL: func @not_above_a_view_with_two_readers
// CHECK:         qfuse.transpose
// CHECK-NEXT:    qkernel.map
func.func @not_above_a_view_with_two_readers(%x: !x, %w: tensor<4x4xf32>)
    -> (tensor<4x2xf32>, tensor<4x2xf32>) {
  %0 = qfuse.matmul %x, %w : (!x, tensor<4x4xf32>) -> !x
  %1 = qfuse.transpose %0 permutation [1, 0] : !x to tensor<4x2xf32>
  %2 = qfuse.tanh %1 : tensor<4x2xf32>
  return %1, %2 : tensor<4x2xf32>, tensor<4x2xf32>
}

// CHECK-LABEL: func @above_a_split
// CHECK:         dense<[5.000000e-01, 5.000000e-01, 2.500000e-01, 2.500000e-01]>
// CHECK:         dense<[0, 0, 3, 3]>
// CHECK:         qkernel.matmul {{.*}} -> tensor<2x4xi8>
// CHECK-NOT:     qkernel.map
func.func @above_a_split(%x: !x, %w: tensor<4x4xf32>) -> (tensor<2x2x!a>, tensor<2x2x!b>) {
  %0 = qfuse.matmul %x, %w : (!x, tensor<4x4xf32>) -> !x
  %1:2 = qfuse.split %0 axis 1 sizes [2, 2] : (!x) -> (tensor<2x2xf32>, tensor<2x2xf32>)
  %2 = qfuse.quantize %1#0 : tensor<2x2xf32> to tensor<2x2x!a>
  %3 = qfuse.quantize %1#1 : tensor<2x2xf32> to tensor<2x2x!b>
  return %2, %3 : tensor<2x2x!a>, tensor<2x2x!b>
}

// CHECK-LABEL: func @not_above_a_split_with_a_float_part
// CHECK:         qfuse.split
// CHECK-NEXT:    qkernel.map
func.func @not_above_a_split_with_a_float_part(%x: !x, %w: tensor<4x4xf32>)
    -> (tensor<2x2x!a>, tensor<2x2xf32>) {
  %0 = qfuse.matmul %x, %w : (!x, tensor<4x4xf32>) -> !x
  %1:2 = qfuse.split %0 axis 1 sizes [2, 2] : (!x) -> (tensor<2x2xf32>, tensor<2x2xf32>)
  %2 = qfuse.quantize %1#0 : tensor<2x2xf32> to tensor<2x2x!a>
  return %2, %1#1 : tensor<2x2x!a>, tensor<2x2xf32>
}

// A chain of pointwise ops and gathers is one kernel.
// CHECK-LABEL: func @into_a_gather
// CHECK-NEXT:    qkernel.generic
// CHECK-NOT:     qkernel.{{map|generic}}
func.func @into_a_gather(%x: tensor<8xf32>, %i: tensor<3xi64>) -> tensor<3xf32> {
  %0 = qfuse.tanh %x : tensor<8xf32>
  %1 = qfuse.math add %i, %i : (tensor<3xi64>, tensor<3xi64>) -> tensor<3xi64>
  %2 = qfuse.gather %0[%1] : (tensor<8xf32>, tensor<3xi64>) -> tensor<3xf32>
  %3 = qfuse.math exp %2 : (tensor<3xf32>) -> tensor<3xf32>
  return %3 : tensor<3xf32>
}

// The view that the other input gets does not lead the map back down.
// CHECK-LABEL: func @between_two_kernels
// CHECK:         qkernel.matmul
// CHECK:         qkernel.matmul
// CHECK:           arith.mulf
// CHECK-NOT:     qkernel.map
func.func @between_two_kernels(%x: !x, %y: tensor<4x4xf32>, %w: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %0 = qfuse.matmul %y, %w : (tensor<4x4xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  %1 = qfuse.matmul %x, %y : (!x, tensor<4x4xf32>) -> !x
  %2 = qfuse.transpose %1 permutation [1, 0] : !x to tensor<4x2xf32>
  %3 = qfuse.mul %2, %0 : (tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  return %3 : tensor<4x2xf32>
}

// CHECK-LABEL: func @above_slices_of_heads
// CHECK:         dense<[0, 0, 3, 3]>
// CHECK:         qkernel.matmul {{.*}} -> tensor<2x4xi8>
// CHECK-NOT:     qkernel.map
!heads = tensor<2x2x2xf32>
func.func @above_slices_of_heads(%x: !x, %w: tensor<4x4xf32>) -> (tensor<2x1x2x!a>, tensor<2x1x2x!b>) {
  %0 = qfuse.matmul %x, %w : (!x, tensor<4x4xf32>) -> !x
  %1 = qfuse.reshape %0 : !x to !heads
  %2 = qkernel.gather %1 at [array<i64>, array<i64: 0>, array<i64>] : !heads to tensor<2x1x2xf32>
  %3 = qfuse.quantize %2 : tensor<2x1x2xf32> to tensor<2x1x2x!a>
  %4 = qfuse.quantize %1 : !heads to tensor<2x2x2x!b>
  %5 = qkernel.gather %4 at [array<i64>, array<i64: 1>, array<i64>] : tensor<2x2x2x!b> to tensor<2x1x2x!b>
  return %3, %5 : tensor<2x1x2x!a>, tensor<2x1x2x!b>
}

// CHECK-LABEL: func @not_above_slices_that_leave_a_gap
// CHECK-NOT:     qfuse.split
// CHECK-COUNT-2: qkernel.gather
func.func @not_above_slices_that_leave_a_gap(%x: !x) -> (tensor<2x1xf32>, tensor<2x2xf32>) {
  %0 = qkernel.gather %x at [array<i64>, array<i64: 0>] : !x to tensor<2x1xf32>
  %1 = qkernel.gather %x at [array<i64>, array<i64: 2, 3>] : !x to tensor<2x2xf32>
  return %0, %1 : tensor<2x1xf32>, tensor<2x2xf32>
}
