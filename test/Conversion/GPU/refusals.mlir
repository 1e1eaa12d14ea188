// The limits of the CUDA kernels.
// REQUIRES: cuda
// RUN: qfuse-opt %s --convert-qfuse-to-gpu --split-input-file --verify-diagnostics

!large = tensor<2x16384x16384xf32>
func.func @large_tensor(%x: !large) -> !large {
  // expected-error @below {{it has a tensor of over 1 GiB}}
  %y = qfuse.sigmoid %x : !large
  return %y : !large
}

// -----

func.func @vector(%x: tensor<2x2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{no kernel multiplies by a vector}}
  %z = qfuse.matmul %x, %y : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %z : tensor<2xf32>
}

// -----

!real = tensor<1x1x1xf32>
func.func @computed_filter(%x: !real) -> !real {
  // expected-error @below {{its weight is not a constant}}
  %y = qfuse.conv %x, %x window <[1]> : (!real, !real) -> !real
  return %y : !real
}

// -----

func.func @volume(%x: tensor<1x1x2x2x2x2xf32>) -> tensor<1x1x1x1x1x1xf32> {
  // expected-error @below {{its window has 4 axes, and kernels handle at most 2}}
  %y = qfuse.max_pool %x window <[2, 2, 2, 2]> : tensor<1x1x2x2x2x2xf32> to tensor<1x1x1x1x1x1xf32>
  return %y : tensor<1x1x1x1x1x1xf32>
}

// -----

func.func @far_padding(%x: tensor<1x1x1xf32>) -> tensor<1x1x1xf32> {
  // expected-error @below {{its padding is too large for 32-bit addressing}}
  %y = qfuse.max_pool %x window <[1000000000] pads [999999999, 0]> : tensor<1x1x1xf32> to tensor<1x1x1xf32>
  return %y : tensor<1x1x1xf32>
}

// -----

!q = tensor<1x1x16x16x!quant.uniform<i8:f32, 0.5>>
!real = tensor<1x1x16x16xf32>
func.func @large_padded_filter(%in: !q) -> tensor<1x1x3x3xf32> {
  %weight = qfuse.constant dense<1> : tensor<1x1x16x16xi8> as !q
  // expected-error @below {{its window's padded extents add up to 32, and the limit is 31}}
  %y = qfuse.supergroup(%x = %in : !q, %w = %weight : !q) -> tensor<1x1x3x3xf32> {
    %0 = dequantize %x : !q to !real
    %1 = dequantize %w : !q to !real
    %2 = conv %0, %1 window <[16, 16] pads [1, 1, 1, 1]> : (!real, !real) -> tensor<1x1x3x3xf32>
    yield %2 : tensor<1x1x3x3xf32>
  }
  return %y : tensor<1x1x3x3xf32>
}

// -----

// expected-error @below {{it needs exactly one function}}
module {}

// -----

// expected-error @below {{input 'image' has no static shape}}
func.func @dynamic(%x: tensor<?x8xf32> {qfuse.id = "image"}) {
  return
}

// -----

// expected-error @below {{is empty}}
func.func @empty(%x: tensor<0x8xf32>) {
  return
}

// -----

// expected-error @below {{is too large for 32-bit addressing}}
func.func @huge(%x: tensor<4294967296x4294967296xf32>) {
  return
}
