// RUN: qfuse-opt %s --convert-qfuse-to-linalg | FileCheck %s

// CHECK: arith.constant dense<[false, false, true]> : tensor<3xi1>
func.func @constant() -> tensor<3xi1> {
  %0 = qfuse.constant dense<[0, 0, 1]> : tensor<3xui8> as tensor<3xi1>
  return %0 : tensor<3xi1>
}
