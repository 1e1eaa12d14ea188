// REQUIRES: cuda, onnx
// RUN: qfuse-translate %s --export-ptx --pack=false --arch=sm_89 | FileCheck %s --implicit-check-not=.extern --implicit-check-not=.entry
// RUN: not qfuse-translate %s --export-engine --arch=sm_70 2>&1 | FileCheck %s --check-prefix=ARCH
// RUN: not qfuse-translate %s --export-engine --tile=1x1x1 2>&1 | FileCheck %s --check-prefix=TILE
// RUN: qfuse-translate %s --export-engine --pack=false --ptxas=%t.missing -o %t 2>&1 | FileCheck %s --check-prefix=PTXAS

// Two equal kernels are compiled once, and nothing is left for libdevice.
// CHECK: .target sm_89
// CHECK: .entry elementwise_0(
// CHECK: ex2.approx
// CHECK: .entry elementwise_1(

// ARCH: error: cannot compile for 'sm_70': the supported architectures are sm_75, sm_80,
// TILE: error: there is no tile '1x1x1': the tiles are {{.*}}128x128x64,
// PTXAS: warning: the engine holds PTX alone: '{{.+}}.missing' failed

!f = tensor<8xf32>
func.func @main(%x: !f, %y: !f, %z: !f) -> (!f, !f, !f) {
  %0 = qfuse.silu %x : !f
  %1 = qfuse.silu %y : !f
  %2 = qfuse.gelu %z : !f
  return %0, %1, %2 : !f, !f, !f
}
