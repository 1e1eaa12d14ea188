// Which ops cost a launch. test/Codegen/test_kernels.py checks what kernels compute.
// REQUIRES: cuda
// RUN: qfuse-opt %s --split-input-file --convert-qfuse-to-gpu=pack=false | FileCheck %s --implicit-check-not=launch_func
// RUN: qfuse-opt %s --split-input-file --convert-qfuse-to-gpu | FileCheck %s --check-prefix=PACKED

!q = !quant.uniform<i8:f32, 0.5>
!part = tensor<1x15x4x4x!q>

// CHECK-LABEL: func @concat_is_free(
// CHECK:         %[[WHOLE:.+]] = memref.alloc() : memref<512xi8>
// CHECK:         %[[FIRST:.+]] = memref.view %[[WHOLE]][%c0]
// CHECK:         launch_func @elementwise{{.+}}, %[[FIRST]] :
// CHECK:         %[[SECOND:.+]] = memref.view %[[WHOLE]][%c15]
// CHECK:         launch_func @elementwise{{.+}}, %[[SECOND]] :
// CHECK:         launch_func @max_pool{{.+}} args(%[[WHOLE]] :

// The quantizers share a launch, and the pool has to wait for them.
// PACKED-LABEL: func @concat_is_free(
// PACKED:         launch_func @elementwise
// PACKED-NOT:     launch_func @elementwise
// PACKED:         launch_func @max_pool
func.func @concat_is_free(%x: tensor<1x15x4x4xf32>, %y: tensor<1x15x4x4xf32>) -> tensor<1x30x1x1x!q> {
  %0 = qfuse.quantize %x : tensor<1x15x4x4xf32> to !part
  %1 = qfuse.quantize %y : tensor<1x15x4x4xf32> to !part
  %2 = qfuse.concat %0, %1 axis 1 : (!part, !part) -> tensor<1x30x4x4x!q>
  %3 = qfuse.max_pool %2 window <[4, 4]> : tensor<1x30x4x4x!q> to tensor<1x30x1x1x!q>
  return %3 : tensor<1x30x1x1x!q>
}

// -----

// CHECK-LABEL: func @upsampling_is_free(
// CHECK:         launch_func @elementwise
func.func @upsampling_is_free(%x: tensor<2xf32>) -> tensor<4xf32> {
  %0 = qfuse.tanh %x : tensor<2xf32>
  %1 = qfuse.pick "Resize"(%0) data [0] indices [array<i64: 0, 0, 1, 1>] : (tensor<2xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// CHECK-LABEL: func @other_indices_are_gathered(
// CHECK:         launch_func @elementwise
// CHECK:         launch_func @gather
func.func @other_indices_are_gathered(%x: tensor<2xf32>) -> tensor<4xf32> {
  %0 = qfuse.tanh %x : tensor<2xf32>
  %1 = qfuse.pick "Resize"(%0) data [0] indices [array<i64: 0, 1, 1, 1>] : (tensor<2xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

!real = tensor<1x1x2x2xf32>
!q = tensor<1x1x2x2x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: func @first_layer_quantizes_its_input(
// CHECK:         launch_func @conv
// Unless something else reads those codes.
// CHECK:         launch_func @elementwise
// CHECK:         launch_func @conv
!point = tensor<1x1x1x1xf32>
func.func @first_layer_quantizes_its_input(%x: !real, %y: !real) -> (!point, !point, !q) {
  %w = qfuse.constant dense<1> : tensor<1x1x2x2xi8> as !q
  %0 = qfuse.quantize %x : !real to !q
  %1 = qkernel.conv %0, %w window <[2, 2]> groups 1 : (!q, !q) -> !point {
  ^bb0(%sum: i32):
    %real = arith.sitofp %sum : i32 to f32
    qkernel.yield %real : f32
  }
  %2 = qfuse.quantize %y : !real to !q
  %3 = qkernel.conv %2, %w window <[2, 2]> groups 1 : (!q, !q) -> !point {
  ^bb0(%sum: i32):
    %real = arith.sitofp %sum : i32 to f32
    qkernel.yield %real : f32
  }
  return %1, %3, %2 : !point, !point, !q
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
!row = tensor<2x30x!q>

// CHECK-LABEL: func @flatten_is_free(
// CHECK:         launch_func @max_pool{{.+}} {{.*}}qkernel.family = "max_pool"}
// CHECK:         launch_func @matmul{{.+}} {{.*}}qkernel.family = "matmul", {{.*}}qkernel.tensor_cores
func.func @flatten_is_free(%in: tensor<2x30x4x4x!q>) -> tensor<2x2xf32> {
  %weight = qfuse.constant dense<1> : tensor<2x30xi8> as !row
  %pooled = qfuse.max_pool %in window <[4, 4]> : tensor<2x30x4x4x!q> to tensor<2x30x1x1x!q>
  %flat = qfuse.reshape %pooled : tensor<2x30x1x1x!q> to !row
  %y = qfuse.supergroup(%x = %flat : !row, %w = %weight : !row) -> tensor<2x2xf32> {
    %0 = dequantize %x : !row to tensor<2x30xf32>
    %1 = dequantize %w : !row to tensor<2x30xf32>
    %2 = matmul %0, %1 transpose_weight : (tensor<2x30xf32>, tensor<2x30xf32>) -> tensor<2x2xf32>
    yield %2 : tensor<2x2xf32>
  }
  return %y : tensor<2x2xf32>
}

// -----

// CHECK-LABEL: func @a_kernel_stores_its_result_transposed(
// CHECK:         launch_func @elementwise
func.func @a_kernel_stores_its_result_transposed(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %0 = qfuse.tanh %x : tensor<2x3xf32>
  %1 = qfuse.transpose %0 permutation [1, 0] : tensor<2x3xf32> to tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// -----

// CHECK-LABEL: func @transposed_result_is_copied(
// CHECK-SAME:    -> (memref<24xi8> {qkernel.type = tensor<3x2xf32>})
// CHECK:         launch_func @copy
func.func @transposed_result_is_copied(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %0 = qfuse.transpose %x permutation [1, 0] : tensor<2x3xf32> to tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}
