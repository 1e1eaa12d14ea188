// A narrow range of codes is kept, and saturates where it ends.
// RUN: qfuse-opt %s --convert-quant-to-qfuse --qfuse-optimize | FileCheck %s
// RUN: qfuse-opt %s --convert-quant-to-qfuse --convert-qfuse-to-kernels | FileCheck %s --check-prefix=KERNEL

// CHECK: qfuse.quantize {{.*}}i8<-127:127>
// KERNEL: qkernel.round {{.*}} min -127 max 127
!u = tensor<2x4x!quant.uniform<i8<-127:127>:f32:0, {0.5, 0.25}>>
func.func @f(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
 %a = quant.qcast %x : tensor<2x4xf32> to !u
 %b = quant.dcast %a : !u to tensor<2x4xf32>
 return %b : tensor<2x4xf32>
}
