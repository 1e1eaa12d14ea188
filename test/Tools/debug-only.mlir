// RUN: qfuse-opt %s --qfuse-optimize --debug-only=qfuse-ledger -o %t 2>&1 | FileCheck %s
// RUN: qfuse-opt %s --qfuse-optimize -o %t 2>&1 | count 0

// CHECK: qfuse-fuse-supergroups: exact fuse:y: tanh
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = qfuse.tanh %x {qfuse.id = "y"} : tensor<2xf32>
  return %y : tensor<2xf32>
}
