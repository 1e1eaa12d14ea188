// GELU takes one exponential. A lone tanh keeps its polynomial, which is accurate near zero.
// REQUIRES: cuda
// RUN: qfuse-opt %s --split-input-file --convert-qfuse-to-gpu | FileCheck %s --implicit-check-not=arith.divf --implicit-check-not=.approx

// CHECK:       ex2.approx
// CHECK-LABEL: func @exact(
func.func @exact(%x: tensor<1xf32>) -> tensor<1xf32> {
  %0 = qfuse.gelu %x : tensor<1xf32>
  return %0 : tensor<1xf32>
}

// -----

// CHECK:       ex2.approx
// CHECK:       rcp.approx
// CHECK-LABEL: func @with_tanh(
func.func @with_tanh(%x: tensor<1xf32>) -> tensor<1xf32> {
  %0 = qfuse.gelu %x approximate : tensor<1xf32>
  return %0 : tensor<1xf32>
}

// -----

// CHECK:       arith.divf
// CHECK-LABEL: func @tanh(
func.func @tanh(%x: tensor<1xf32>) -> tensor<1xf32> {
  %0 = qfuse.tanh %x : tensor<1xf32>
  return %0 : tensor<1xf32>
}
