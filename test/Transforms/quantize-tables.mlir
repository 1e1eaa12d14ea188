// RUN: qfuse-opt %s --qfuse-quantize-tables=min-elements=0 | FileCheck %s --check-prefixes=CHECK,MOVES
// RUN: qfuse-opt %s --qfuse-quantize-tables='min-elements=0 target=tensorrt' | FileCheck %s --check-prefixes=CHECK,FLOATS
// RUN: qfuse-opt %s --qfuse-quantize-tables | FileCheck %s --check-prefix=SMALL

// SMALL-NOT: xi8>

!table = tensor<4x16xf32>
!row = tensor<1x16xf32>

// CHECK-LABEL: func @before_a_layer(
// CHECK:         %[[CODES:.+]] = qfuse.constant dense<127> : tensor<4x16xi8>
// CHECK:         %[[SCALES:.+]] = qfuse.constant dense<2.000000e+00> : tensor<4x1xf32>
// MOVES:         qfuse.opaque "Gather"(%[[CODES]], %arg0)
// MOVES:         qfuse.opaque "Gather"(%[[SCALES]], %arg0)
// FLOATS:        %[[TABLE:.+]] = qfuse.dequantize_blocks %[[CODES]], %[[SCALES]] axis 1 block_size 16
// FLOATS:        qfuse.pick "Gather"(%[[TABLE]], %arg0)
func.func @before_a_layer(%ids: tensor<1xi64>, %w: tensor<16x16xf32>) -> !row {
  %table = qfuse.constant dense<254.0> : !table
  %0 = qfuse.pick "Gather"(%table, %ids) data [0] axes [-1, 1] : (!table, tensor<1xi64>) -> !row
  %1 = qfuse.matmul %0, %w : (!row, tensor<16x16xf32>) -> !row
  return %1 : !row
}

// CHECK-LABEL: func @before_an_output(
// CHECK-NEXT:    qfuse.constant dense<2.540000e+02>
func.func @before_an_output(%ids: tensor<1xi64>) -> !row {
  %table = qfuse.constant dense<254.0> : !table
  %0 = qfuse.pick "Gather"(%table, %ids) data [0] axes [-1, 1] : (!table, tensor<1xi64>) -> !row
  return %0 : !row
}
