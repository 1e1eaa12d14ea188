// The values are checked by test/Conversion/Linalg/test_linalg.py.
// RUN: split-file %s %t
// RUN: qfuse-opt %t/pair.mlir --convert-qfuse-to-linalg | FileCheck %s --implicit-check-not=quant.
// RUN: not qfuse-opt %t/foreign.mlir --convert-qfuse-to-linalg 2>&1 | FileCheck %s --check-prefix=REFUSED

// CHECK: func @main(%arg0: tensor<4xf32>) -> tensor<4xi8>
// CHECK: linalg.generic
// REFUSED: error: {{.*}}NonMaxSuppression

//--- pair.mlir
!q = !quant.uniform<i8:f32, 0.5>
func.func @main(%x: tensor<4xf32>) -> tensor<4x!q> {
  %0 = qfuse.quantize %x : tensor<4xf32> to tensor<4x!q>
  return %0 : tensor<4x!q>
}

//--- foreign.mlir
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = qfuse.opaque "NonMaxSuppression"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
