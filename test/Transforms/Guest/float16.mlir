// Ops of other dialects keep their types.
// RUN: qfuse-opt %s --split-input-file --qfuse-optimize=target=tensorrt-fp16 | FileCheck %s

// CHECK:      call @g(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
// CHECK:      tanh {{.*}} : tensor<4xf16>
// CHECK:      %[[BACK:.+]] = qfuse.math cast {{.*}} -> tensor<4xf32>
// CHECK:      scf.yield %[[BACK]]
// CHECK:      math.exp %arg0 : tensor<4xf32>
func.func private @g(tensor<4xf32>) -> tensor<4xf32>
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = call @g(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
// -----
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = qfuse.tanh %x : tensor<4xf32>
  %y = scf.execute_region -> tensor<4xf32> { scf.yield %a : tensor<4xf32> }
  return %y : tensor<4xf32>
}
// -----
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.exp %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
