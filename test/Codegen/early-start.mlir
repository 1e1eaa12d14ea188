// From sm_90 on, a kernel asks for its weights before it waits for the last launch.
// REQUIRES: cuda
// RUN: qfuse-opt %s --convert-qfuse-to-gpu=arch=sm_90 | FileCheck %s
// RUN: qfuse-opt %s --convert-qfuse-to-gpu=arch=sm_89 | FileCheck %s --check-prefix=OLDER

// CHECK:      cp.async
// CHECK:      "griddepcontrol.wait;"
// CHECK-NEXT: "griddepcontrol.launch_dependents;"
// CHECK:      cp.async
// CHECK:      launch_func {{.+}} qkernel.starts_early

// OLDER-NOT: {{griddepcontrol|starts_early}}

!q = tensor<64x256x!quant.uniform<i8:f32, 0.5>>
func.func @main(%x: !q) -> tensor<64x64xf32> {
  %w = qfuse.constant dense<1> : tensor<64x256xi8> as !q
  %y = qkernel.matmul %x, %w transpose_weight : (!q, !q) -> tensor<64x64xf32> {
  ^bb0(%sum: i32):
    %real = arith.sitofp %sum : i32 to f32
    qkernel.yield %real : f32
  }
  return %y : tensor<64x64xf32>
}
