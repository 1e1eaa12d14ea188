// RUN: qfuse-opt %s --convert-quant-to-qfuse | FileCheck %s
// RUN: qfuse-opt %s -o %t
// RUN: qfuse-opt %s --convert-quant-to-qfuse --convert-qfuse-to-quant | diff %t -

!q = !quant.uniform<i8:f32, 0.1>
!narrow = !quant.uniform<i8<-127:127>:f32, 0.5>
!half = !quant.uniform<i8:f16, 0.5>

// CHECK-LABEL: func @pair
// CHECK-NEXT: qfuse.quantize
// CHECK-NEXT: qfuse.dequantize
func.func @pair(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = quant.qcast %x : tensor<?xf32> to tensor<?x!q>
  %1 = quant.dcast %0 : tensor<?x!q> to tensor<?xf32>
  return %1 : tensor<?xf32>
}

// CHECK-LABEL: func @narrow_range
// CHECK-NEXT:  qfuse.quantize {{.*}}i8<-127:127>
func.func @narrow_range(%x: tensor<4xf32>) -> tensor<4x!narrow> {
  %0 = quant.qcast %x : tensor<4xf32> to tensor<4x!narrow>
  return %0 : tensor<4x!narrow>
}

// CHECK-LABEL: func @others
// CHECK-NOT:  qfuse.
func.func @others(%y: f32, %z: tensor<4xf16>) -> (!q, tensor<4x!half>) {
  %1 = quant.qcast %y : f32 to !q
  %2 = quant.qcast %z : tensor<4xf16> to tensor<4x!half>
  return %1, %2 : !q, tensor<4x!half>
}
