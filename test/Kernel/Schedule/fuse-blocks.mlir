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

// What something else reads must be stored. Only the expansion is not.
!q = !quant.uniform<i8:f32, 0.5>
!narrow = tensor<1x16x28x28x!q>
!wide = tensor<1x96x28x28x!q>

// CHECK-LABEL: func @second_reader
// CHECK:         groups 1 {qkernel.inner}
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

// With the last layer, a few blocks would do all the work.
!q = !quant.uniform<i8:f32, 0.5>
!narrow = tensor<1x160x4x4x!q>
!wide = tensor<1x1920x4x4x!q>

// CHECK-LABEL: func @too_few_pixels
// CHECK:         groups 1 {qkernel.inner}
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

// -----

// The 1x1 layer computes the 3x3 one.
!q = !quant.uniform<i8:f32, 0.5>
!narrow = tensor<1x64x56x56x!q>
!wide = tensor<1x256x56x56x!q>

// CHECK-LABEL: func @bottleneck
// CHECK:         groups 1 {qkernel.inner}
func.func @bottleneck(%x: !narrow) -> !wide {
  %taps = qfuse.constant dense<1> : tensor<64x64x3x3xi8> as tensor<64x64x3x3x!q>
  %up = qfuse.constant dense<1> : tensor<256x64x1x1xi8> as tensor<256x64x1x1x!q>
  %0 = qkernel.conv %x, %taps window <[3, 3] pads [1, 1, 1, 1]> groups 1 : (!narrow, tensor<64x64x3x3x!q>) -> !narrow {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  %1 = qkernel.conv %0, %up window <[1, 1]> groups 1 : (!narrow, tensor<256x64x1x1x!q>) -> !wide {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %1 : !wide
}

// -----

// No tile has all the channels between the two.
!q = !quant.uniform<i8:f32, 0.5>
!narrow = tensor<1x512x56x56x!q>
!wide = tensor<1x256x56x56x!q>

// CHECK-LABEL: func @too_many_channels
func.func @too_many_channels(%x: !narrow) -> !wide {
  %taps = qfuse.constant dense<1> : tensor<512x512x3x3xi8> as tensor<512x512x3x3x!q>
  %up = qfuse.constant dense<1> : tensor<256x512x1x1xi8> as tensor<256x512x1x1x!q>
  %0 = qkernel.conv %x, %taps window <[3, 3] pads [1, 1, 1, 1]> groups 1 : (!narrow, tensor<512x512x3x3x!q>) -> !narrow {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  %1 = qkernel.conv %0, %up window <[1, 1]> groups 1 : (!narrow, tensor<256x512x1x1x!q>) -> !wide {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %1 : !wide
}

// -----

// The pool takes the sums, and then their epilogue.
!q = !quant.uniform<i8:f32, 0.5>
!image = tensor<1x3x64x64x!q>

// CHECK-LABEL: func @stem
// CHECK:         qkernel.map {{.*}} {qkernel.inner}
// CHECK:         groups 1 {qkernel.inner} {{.*}} -> tensor<1x16x32x32xi32>
// CHECK:         qkernel.max_pool
// CHECK:           arith.sitofp
// CHECK:           arith.mulf
func.func @stem(%x: tensor<1x3x64x64xf32>) -> tensor<1x16x16x16xf32> {
  %w = qfuse.constant dense<1> : tensor<16x3x3x3xi8> as tensor<16x3x3x3x!q>
  %0 = qkernel.map with %x : (tensor<1x3x64x64xf32>) -> !image {
  ^bb0(%real: f32):
    %zero = arith.constant 0 : i32
    %code = qkernel.round %real + %zero min -128 max 127
    qkernel.yield %code : i32
  }
  %1 = qkernel.conv %0, %w window <[3, 3] strides [2, 2] pads [1, 1, 1, 1]> groups 1 : (!image, tensor<16x3x3x3x!q>) -> tensor<1x16x32x32xf32> {
  ^bb0(%sum: i32):
    %factor = arith.constant 0.25 : f32
    %real = arith.sitofp %sum : i32 to f32
    %scaled = arith.mulf %real, %factor : f32
    qkernel.yield %scaled : f32
  }
  %2 = qkernel.max_pool %1 window <[2, 2] strides [2, 2]> : (tensor<1x16x32x32xf32>) -> tensor<1x16x16x16xf32> {
  ^bb0(%largest: f32):
    qkernel.yield %largest : f32
  }
  return %2 : tensor<1x16x16x16xf32>
}

// -----

// The largest sum would give the smallest result.
!q = !quant.uniform<i8:f32, 0.5>
!image = tensor<1x3x64x64x!q>

// CHECK-LABEL: func @falling_epilogue
// CHECK:         qkernel.map {{.*}} {qkernel.inner}
// CHECK:           arith.mulf
// CHECK:         qkernel.max_pool
func.func @falling_epilogue(%x: tensor<1x3x64x64xf32>) -> tensor<1x16x16x16xf32> {
  %w = qfuse.constant dense<1> : tensor<16x3x3x3xi8> as tensor<16x3x3x3x!q>
  %0 = qkernel.map with %x : (tensor<1x3x64x64xf32>) -> !image {
  ^bb0(%real: f32):
    %zero = arith.constant 0 : i32
    %code = qkernel.round %real + %zero min -128 max 127
    qkernel.yield %code : i32
  }
  %1 = qkernel.conv %0, %w window <[3, 3] strides [2, 2] pads [1, 1, 1, 1]> groups 1 : (!image, tensor<16x3x3x3x!q>) -> tensor<1x16x32x32xf32> {
  ^bb0(%sum: i32):
    %factor = arith.constant -0.25 : f32
    %real = arith.sitofp %sum : i32 to f32
    %scaled = arith.mulf %real, %factor : f32
    qkernel.yield %scaled : f32
  }
  %2 = qkernel.max_pool %1 window <[2, 2] strides [2, 2]> : (tensor<1x16x32x32xf32>) -> tensor<1x16x16x16xf32> {
  ^bb0(%largest: f32):
    qkernel.yield %largest : f32
  }
  return %2 : tensor<1x16x16x16xf32>
}

// -----

// One block has a whole image.
!q = !quant.uniform<i8:f32, 0.5>
!image = tensor<1x64x7x7x!q>

// CHECK-LABEL: func @global_pool
// CHECK:         groups 1 {qkernel.inner}
func.func @global_pool(%x: !image) -> tensor<1x64x1x1xi32> {
  %w = qfuse.constant dense<1> : tensor<64x64x1x1xi8> as tensor<64x64x1x1x!q>
  %0 = qkernel.conv %x, %w window <[1, 1]> groups 1 : (!image, tensor<64x64x1x1x!q>) -> !image {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  %1 = qkernel.sum_pool %0 window <[7, 7]> : (!image) -> tensor<1x64x1x1xi32> {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %1 : tensor<1x64x1x1xi32>
}

// -----

// No block has so many pixels.
!q = !quant.uniform<i8:f32, 0.5>
!image = tensor<1x64x28x28x!q>

// CHECK-LABEL: func @large_image
func.func @large_image(%x: !image) -> tensor<1x64x1x1xi32> {
  %w = qfuse.constant dense<1> : tensor<64x64x1x1xi8> as tensor<64x64x1x1x!q>
  %0 = qkernel.conv %x, %w window <[1, 1]> groups 1 : (!image, tensor<64x64x1x1x!q>) -> !image {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  %1 = qkernel.sum_pool %0 window <[28, 28]> : (!image) -> tensor<1x64x1x1xi32> {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return %1 : tensor<1x64x1x1xi32>
}
