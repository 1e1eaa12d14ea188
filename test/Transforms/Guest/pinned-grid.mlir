// A grid that the function returns is not spread to tensors that the target converts.
// RUN: qfuse-opt %s --qfuse-optimize=target=onnxruntime --verify-diagnostics | FileCheck %s

// CHECK: refused{{.*}}rule = "unify-scales"
// CHECK-DAG: qfuse.quantize {{.*}}uniform<i8:f32, 2.5
// CHECK-DAG: qfuse.quantize {{.*}}uniform<u8:f32
!a = tensor<4x!quant.uniform<i8:f32, 0.25>>
!b = tensor<4x!quant.uniform<i8:f32, 0.2>>
func.func @f(%x: tensor<4xf32>) -> (!a, tensor<4xf32>) {
  %a = qfuse.quantize %x : tensor<4xf32> to !a
  %b = qfuse.quantize %x : tensor<4xf32> to !b
  %c = qfuse.dequantize %b : !b to tensor<4xf32>
  return %a, %c : !a, tensor<4xf32>
}
