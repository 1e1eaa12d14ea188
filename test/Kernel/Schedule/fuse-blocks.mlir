// RUN: qfuse-opt %s --split-input-file --qkernel-fuse-blocks | FileCheck %s --implicit-check-not=qkernel.inner

// Three launches become one.
!q = !quant.uniform<i8:f32, 0.5>
!narrow = tensor<1x16x28x28x!q>
!wide = tensor<1x96x28x28x!q>

// CHECK-LABEL: func @inverted_residual
// CHECK:         groups 1 {qkernel.inner}
// CHECK:         groups 96 {qkernel.inner}
func.func @inverted_residual(%x: !narrow) -> (!narrow, !narrow) {
  %up = qfuse.constant dense<1> : tensor<96x16x1x1xi8> as tensor<96x16x1x1x!q>
  %taps = qfuse.constant dense<1> : tensor<96x1x3x3xi8> as tensor<96x1x3x3x!q>
  %down = qfuse.constant dense<1> : tensor<16x96x1x1xi8> as tensor<16x96x1x1x!q>
  %0 = qkernel.conv %x, %up window <[1, 1]> groups 1 : (!narrow, tensor<96x16x1x1x!q>) -> !wide {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  %1 = qkernel.conv %0, %taps window <[3, 3] pads [1, 1, 1, 1]> groups 96 : (!wide, tensor<96x1x3x3x!q>) -> !wide {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  %2 = qkernel.conv %1, %down window <[1, 1]> groups 1 : (!wide, tensor<16x96x1x1x!q>) -> !narrow {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %2, %x : !narrow, !narrow
}

// -----

// What something else reads must be stored.
!q = !quant.uniform<i8:f32, 0.5>
!narrow = tensor<1x16x28x28x!q>
!wide = tensor<1x96x28x28x!q>

// CHECK-LABEL: func @second_reader
func.func @second_reader(%x: !narrow) -> (!narrow, !wide) {
  %up = qfuse.constant dense<1> : tensor<96x16x1x1xi8> as tensor<96x16x1x1x!q>
  %taps = qfuse.constant dense<1> : tensor<96x1x3x3xi8> as tensor<96x1x3x3x!q>
  %down = qfuse.constant dense<1> : tensor<16x96x1x1xi8> as tensor<16x96x1x1x!q>
  %0 = qkernel.conv %x, %up window <[1, 1]> groups 1 : (!narrow, tensor<96x16x1x1x!q>) -> !wide {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  %1 = qkernel.conv %0, %taps window <[3, 3] pads [1, 1, 1, 1]> groups 96 : (!wide, tensor<96x1x3x3x!q>) -> !wide {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  %2 = qkernel.conv %1, %down window <[1, 1]> groups 1 : (!wide, tensor<16x96x1x1x!q>) -> !narrow {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %2, %1 : !narrow, !wide
}

// -----

// A few blocks would do all the work.
!q = !quant.uniform<i8:f32, 0.5>
!narrow = tensor<1x160x4x4x!q>
!wide = tensor<1x1920x4x4x!q>

// CHECK-LABEL: func @too_few_pixels
func.func @too_few_pixels(%x: !narrow) -> (!narrow, !narrow) {
  %up = qfuse.constant dense<1> : tensor<1920x160x1x1xi8> as tensor<1920x160x1x1x!q>
  %taps = qfuse.constant dense<1> : tensor<1920x1x3x3xi8> as tensor<1920x1x3x3x!q>
  %down = qfuse.constant dense<1> : tensor<160x1920x1x1xi8> as tensor<160x1920x1x1x!q>
  %0 = qkernel.conv %x, %up window <[1, 1]> groups 1 : (!narrow, tensor<1920x160x1x1x!q>) -> !wide {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  %1 = qkernel.conv %0, %taps window <[3, 3] pads [1, 1, 1, 1]> groups 1920 : (!wide, tensor<1920x1x3x3x!q>) -> !wide {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  %2 = qkernel.conv %1, %down window <[1, 1]> groups 1 : (!wide, tensor<160x1920x1x1x!q>) -> !narrow {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %2, %x : !narrow, !narrow
}
