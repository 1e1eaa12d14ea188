// RUN: split-file %s %t
// RUN: qfuse-opt %t/model.mlir --qfuse-apply-recipe=stats=%t/stats.json | FileCheck %s

//--- stats.json
{"format": "qfuse-statistics", "version": 1, "tensors": {"x": {"min": -32, "max": 95.5}}}

//--- model.mlir
!f = tensor<1x2xf32>
!table = tensor<2x2xf32>

// The lookup gathers the head's codes, and the scale of each row.
// CHECK-LABEL: func @tied(
// CHECK:         %[[CODES:.+]] = qfuse.constant dense<{{\[}}[127, 3], [-127, 4]]> : tensor<2x2xi8>
// CHECK:         qfuse.pick "Gather"(%[[CODES]], %arg0)
// CHECK:         %[[SCALES:.+]] = qfuse.constant dense<{{\[}}[1.000000e+00], [2.000000e+00]]>
// CHECK:         qfuse.pick "Gather"(%[[SCALES]], %arg0)
func.func @tied(%ids: tensor<1xi64>, %x: !f {qfuse.id = "x"}) -> (!f, !f) {
  %table = qfuse.constant dense<[[127.0, 3.0], [-254.0, 8.0]]> : !table
  %0 = qfuse.pick "Gather"(%table, %ids) data [0] axes [-1, 1] : (!table, tensor<1xi64>) -> !f
  %w = qfuse.constant dense<[[127.0, -254.0], [3.0, 8.0]]> : !table
  %1 = qfuse.matmul %x, %w : (!f, !table) -> !f
  return %0, %1 : !f, !f
}

// CHECK-LABEL: func @own_values(
// CHECK:         %[[TABLE:.+]] = qfuse.constant dense<{{.*}}> : tensor<2x2xf32>
// CHECK-NEXT:    qfuse.pick "Gather"(%[[TABLE]], %arg0)
func.func @own_values(%ids: tensor<1xi64>, %x: !f {qfuse.id = "x"}) -> (!f, !f) {
  %table = qfuse.constant dense<[[127.0, 3.0], [-254.0, 9.0]]> : !table
  %0 = qfuse.pick "Gather"(%table, %ids) data [0] axes [-1, 1] : (!table, tensor<1xi64>) -> !f
  %w = qfuse.constant dense<[[127.0, -254.0], [3.0, 8.0]]> : !table
  %1 = qfuse.matmul %x, %w : (!f, !table) -> !f
  return %0, %1 : !f, !f
}
