// RUN: qfuse-opt %s --split-input-file --verify-diagnostics --qfuse-take-pixels="mean=0,0.5,1 deviation=0.5" | FileCheck %s

// An input that has its channels last keeps its shape, and other inputs stay.
// CHECK-LABEL: func @channels_last(%arg0: tensor<?x8x8x3xui8>, %arg1: tensor<2xf32>)
// CHECK-NOT:     transpose
// CHECK:         dense<[-0.000000e+00, -1.000000e+00, -2.000000e+00]>
// CHECK:         -> tensor<?x8x8x3xf16>
func.func @channels_last(%x: tensor<?x8x8x3xf16>, %size: tensor<2xf32>) -> tensor<?x8x8x3xf16> {
  return %x : tensor<?x8x8x3xf16>
}

// -----

// expected-error @below {{needs one input of floats for images of 1 or 3 channels, but it has 0}}
func.func @no_image(%x: tensor<1x5x8x8xf32>) {
  return
}

// -----

// expected-error @below {{need one number, or one for each of 1 channels}}
func.func @grey(%x: tensor<1x1x8x8xf32>) {
  return
}
