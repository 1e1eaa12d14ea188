// RUN: qfuse-opt %s --qfuse-raise-idioms | FileCheck %s
// The pipeline raises them only for a target that asks.
// RUN: qfuse-opt %s --qfuse-optimize=target=onnxruntime | not grep raise-idiom

!x = tensor<2x4xf32>
!r = tensor<2x1xf32>

// CHECK-LABEL: func @layer_norm
// CHECK-NEXT:    %[[G:.+]] = qfuse.constant
// CHECK-NEXT:    qfuse.normalize %arg0 by <layer from 1 to 1 epsilon {{.*}} gain(%[[G]] {{.*}} bias(%[[G]]
// CHECK-NEXT:    return
func.func @layer_norm(%x: !x) -> !x {
  %g = qfuse.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %m = qfuse.reduce mean %x axes [1] : !x to !r
  %c = qfuse.sub %x, %m : (!x, !r) -> !x
  %e = qfuse.constant dense<1.0e-5> : tensor<f32>
  %s = qfuse.mul %c, %c : (!x, !x) -> !x
  %v = qfuse.reduce mean %s axes [1] : !x to !r
  %w = qfuse.add %v, %e : (!r, tensor<f32>) -> !r
  %d = qfuse.math sqrt %w : (!r) -> !r
  %n = qfuse.div %c, %d : (!x, !r) -> !x
  %a = qfuse.mul %n, %g : (!x, tensor<4xf32>) -> !x
  %y = qfuse.add %a, %g : (!x, tensor<4xf32>) -> !x
  return %y : !x
}

// CHECK-LABEL: func @rms_norm
// CHECK-NEXT:    qfuse.normalize %arg0 by <rms from 1 to 1
// CHECK-NEXT:    return
func.func @rms_norm(%x: !x) -> !x {
  %e = qfuse.constant dense<1.0e-5> : tensor<f32>
  %s = qfuse.mul %x, %x : (!x, !x) -> !x
  %v = qfuse.reduce mean %s axes [1] : !x to !r
  %w = qfuse.add %v, %e : (!r, tensor<f32>) -> !r
  %d = qfuse.math sqrt %w : (!r) -> !r
  %i = qfuse.math reciprocal %d : (!r) -> !r
  %y = qfuse.mul %x, %i : (!x, !r) -> !x
  return %y : !x
}

// CHECK-LABEL: func @keeps_a_norm_whose_root_is_read
// CHECK-NOT:     qfuse.normalize
func.func @keeps_a_norm_whose_root_is_read(%x: !x) -> (!x, !r) {
  %e = qfuse.constant dense<1.0e-5> : tensor<f32>
  %s = qfuse.mul %x, %x : (!x, !x) -> !x
  %v = qfuse.reduce mean %s axes [1] : !x to !r
  %w = qfuse.add %v, %e : (!r, tensor<f32>) -> !r
  %d = qfuse.math sqrt %w : (!r) -> !r
  %y = qfuse.div %x, %d : (!x, !r) -> !x
  return %y, %d : !x, !r
}

// CHECK-LABEL: func @guarded_softmax
// CHECK-NEXT:    qfuse.normalize %arg0 by <safe_softmax from 1 to 1>
// CHECK-NEXT:    return
func.func @guarded_softmax(%x: !x) -> !x {
  %zero = qfuse.constant dense<0.0> : tensor<f32>
  %m = qfuse.reduce max %x axes [1] : !x to !r
  %c = qfuse.sub %x, %m : (!x, !r) -> !x
  %e = qfuse.math exp %c : (!x) -> !x
  %s = qfuse.reduce sum %e axes [1] : !x to !r
  %p = qfuse.div %e, %s : (!x, !r) -> !x
  %n = qfuse.math isnan %p : (!x) -> tensor<2x4xi1>
  %y = qfuse.math select %n, %zero, %p : (tensor<2x4xi1>, tensor<f32>, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func @keeps_a_guard_that_gives_one
// CHECK:         qfuse.math select
func.func @keeps_a_guard_that_gives_one(%x: !x) -> !x {
  %one = qfuse.constant dense<1.0> : tensor<f32>
  %p = qfuse.normalize %x by <softmax from 1 to 1> : !x
  %n = qfuse.math isnan %p : (!x) -> tensor<2x4xi1>
  %y = qfuse.math select %n, %one, %p : (tensor<2x4xi1>, tensor<f32>, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func @group_norm
// CHECK:         qfuse.normalize %arg0 by <layer from 1 to 2> groups 2 gain({{.*}} : tensor<4xf32>)
// CHECK-NEXT:    return
func.func @group_norm(%x: tensor<1x4x3xf32>) -> tensor<1x4x3xf32> {
  %one = qfuse.constant dense<1.0> : tensor<2xf32>
  %zero = qfuse.constant dense<0.0> : tensor<2xf32>
  %g = qfuse.constant dense<[[1.0], [2.0], [3.0], [4.0]]> : tensor<4x1xf32>
  %0 = qfuse.reshape %x : tensor<1x4x3xf32> to tensor<1x2x6xf32>
  %1 = qfuse.normalize %0 by <layer from 1 to 2> groups 2
      gain(%one : tensor<2xf32>) bias(%zero : tensor<2xf32>) : tensor<1x2x6xf32>
  %2 = qfuse.reshape %1 : tensor<1x2x6xf32> to tensor<1x4x3xf32>
  %y = qfuse.mul %2, %g : (tensor<1x4x3xf32>, tensor<4x1xf32>) -> tensor<1x4x3xf32>
  return %y : tensor<1x4x3xf32>
}

// CHECK-LABEL: func @silu
// CHECK-NEXT:    qfuse.silu %arg0
func.func @silu(%x: !x) -> !x {
  %0 = qfuse.sigmoid %x : !x
  %y = qfuse.mul %x, %0 : (!x, !x) -> !x
  return %y : !x
}
