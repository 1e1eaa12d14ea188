// RUN: qfuse-opt %s --convert-qfuse-to-kernels | FileCheck %s

!one = tensor<1x1xf32>

// CHECK-LABEL: func @nested
// CHECK: %[[TWO:.*]] = qfuse.concat %arg0, %arg1 axis 1
// CHECK: %[[THREE:.*]] = qfuse.concat %[[TWO]], %arg2 axis 1
// CHECK: qfuse.concat %[[THREE]], %arg0 axis 1
func.func @nested(%a: !one, %b: !one, %c: !one)
    -> (tensor<1x2xf32>, tensor<1x3xf32>, tensor<1x4xf32>) {
  %0 = qfuse.concat %a, %b axis 1 : (!one, !one) -> tensor<1x2xf32>
  %1 = qfuse.concat %a, %b, %c axis 1 : (!one, !one, !one) -> tensor<1x3xf32>
  %2 = qfuse.concat %a, %b, %c, %a axis 1 : (!one, !one, !one, !one) -> tensor<1x4xf32>
  return %0, %1, %2 : tensor<1x2xf32>, tensor<1x3xf32>, tensor<1x4xf32>
}

// CHECK-LABEL: func @other_axis_or_order
// CHECK: qfuse.concat %arg0, %arg1, %arg2 axis 0
// CHECK: qfuse.concat %arg1, %arg0, %arg2 axis 1
func.func @other_axis_or_order(%a: !one, %b: !one, %c: !one)
    -> (tensor<1x2xf32>, tensor<3x1xf32>, tensor<1x3xf32>) {
  %0 = qfuse.concat %a, %b axis 1 : (!one, !one) -> tensor<1x2xf32>
  %1 = qfuse.concat %a, %b, %c axis 0 : (!one, !one, !one) -> tensor<3x1xf32>
  %2 = qfuse.concat %b, %a, %c axis 1 : (!one, !one, !one) -> tensor<1x3xf32>
  return %0, %1, %2 : tensor<1x2xf32>, tensor<3x1xf32>, tensor<1x3xf32>
}
