// RUN: qfuse-opt %s --convert-qfuse-to-kernels | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5>
!image = tensor<1x1x2x4x!q>
!half = tensor<1x1x2x2x!q>
!both = tensor<1x2x2x2x!q>
!weight = tensor<1x2x1x2x!q>
!y = tensor<1x1x2x2xf32>

// CHECK-LABEL: func @odd_then_even_columns
// CHECK-NEXT: %[[W:.*]] = qfuse.constant dense<{{\[+}}3, 1, 4, 2]]]]>
// CHECK-NEXT: qkernel.conv %arg0, %[[W]] window <[1, 4] strides [1, 2] pads [0, 2, 0, 0]>
func.func @odd_then_even_columns(%x: !image) -> !y {
  %odd = qkernel.gather %x at [array<i64>, array<i64>, array<i64>, array<i64: 1, 3>] : !image to !half
  %even = qkernel.gather %x at [array<i64>, array<i64>, array<i64>, array<i64: 0, 2>] : !image to !half
  %both = qfuse.concat %odd, %even axis 1 : (!half, !half) -> !both
  %w = qfuse.constant dense<[[[[1, 2]], [[3, 4]]]]> : tensor<1x2x1x2xi8> as !weight
  %y = qkernel.conv %both, %w window <[1, 2] pads [0, 1, 0, 0]> groups 1 : (!both, !weight) -> !y {
  ^bb0(%sum: i32):
    %real = arith.sitofp %sum : i32 to f32
    qkernel.yield %real : f32
  }
  return %y : !y
}

// CHECK-LABEL: func @left_and_right_halves
// CHECK: %[[BOTH:.*]] = qfuse.concat
// CHECK: qkernel.conv %[[BOTH]]
func.func @left_and_right_halves(%x: !image) -> !y {
  %left = qkernel.gather %x at [array<i64>, array<i64>, array<i64>, array<i64: 0, 1>] : !image to !half
  %right = qkernel.gather %x at [array<i64>, array<i64>, array<i64>, array<i64: 2, 3>] : !image to !half
  %both = qfuse.concat %left, %right axis 1 : (!half, !half) -> !both
  %w = qfuse.constant dense<[[[[1, 2]], [[3, 4]]]]> : tensor<1x2x1x2xi8> as !weight
  %y = qkernel.conv %both, %w window <[1, 2] pads [0, 1, 0, 0]> groups 1 : (!both, !weight) -> !y {
  ^bb0(%sum: i32):
    %real = arith.sitofp %sum : i32 to f32
    qkernel.yield %real : f32
  }
  return %y : !y
}

// CHECK-LABEL: func @two_images
// CHECK: %[[BOTH:.*]] = qfuse.concat
// CHECK: qkernel.conv %[[BOTH]]
func.func @two_images(%x: !image, %other: !image) -> !y {
  %odd = qkernel.gather %x at [array<i64>, array<i64>, array<i64>, array<i64: 1, 3>] : !image to !half
  %even = qkernel.gather %other at [array<i64>, array<i64>, array<i64>, array<i64: 0, 2>] : !image to !half
  %both = qfuse.concat %odd, %even axis 1 : (!half, !half) -> !both
  %w = qfuse.constant dense<[[[[1, 2]], [[3, 4]]]]> : tensor<1x2x1x2xi8> as !weight
  %y = qkernel.conv %both, %w window <[1, 2] pads [0, 1, 0, 0]> groups 1 : (!both, !weight) -> !y {
  ^bb0(%sum: i32):
    %real = arith.sitofp %sum : i32 to f32
    qkernel.yield %real : f32
  }
  return %y : !y
}
