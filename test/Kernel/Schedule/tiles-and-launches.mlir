// DEFINE: %{tasks} = qfuse-opt %s --convert-qfuse-to-kernels --qkernel-assign-layouts --qkernel-assign-buffers
// RUN: %{tasks} --qkernel-choose-tiles="arch=t4 tile=32x32x128/2" | FileCheck %s --check-prefix=TILES
// RUN: %{tasks} --qkernel-choose-tiles="tile=32x32x128/2" --qkernel-pack-weights | FileCheck %s --check-prefix=WEIGHTS
// RUN: %{tasks} --qkernel-choose-tiles --qkernel-form-launches | qfuse-opt | FileCheck %s --check-prefix=PACKED
// RUN: %{tasks} --qkernel-choose-tiles --qkernel-form-launches=pack=false | FileCheck %s --check-prefix=APART
// RUN: not %{tasks} --qkernel-pack-weights 2>&1 | FileCheck %s --check-prefix=EARLY
// RUN: not %{tasks} --qkernel-choose-tiles=arch=gtx 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// Only the product has a tile.
// TILES:      qkernel.gpu = "t4"
// TILES:      qkernel.task axis 1 tile "32x32x128/2" estimate
// TILES:      qkernel.task axis 1 estimate

// Only the product has a workspace: weights, partial sums and a counter.
// WEIGHTS:     qkernel.task {{.*}} workspace({{.*}} : memref<8192xi8>, memref<8192xi8>, memref<4xi8>)
// WEIGHTS-NOT: workspace

// The tanh needs nothing from the product, but the norm does.
// PACKED:      qkernel.launch
// PACKED:        qkernel.matmul
// PACKED-NOT:  qkernel.launch
// PACKED:        math.tanh
// PACKED:      qkernel.launch
// PACKED:        qkernel.normalize

// APART-COUNT-3: qkernel.launch

// EARLY: error: --qkernel-choose-tiles has to run first
// UNKNOWN: error: cannot compile for 'gtx': {{.*}} known cards rtx2080ti, t4, a100

!x = tensor<8x64xf32>
!y = tensor<8x32xf32>
func.func @main(%x: !x) -> (!y, !x) {
  %w = qfuse.constant dense<1.0> : tensor<64x32xf32>
  %0 = qfuse.matmul %x, %w : (!x, tensor<64x32xf32>) -> !y
  %1 = qkernel.normalize %0 by <softmax from 1 to 1> : (!y) -> !y {
  ^bb0(%p: f32):
    qkernel.yield %p : f32
  }
  %2 = qfuse.tanh %x : !x
  return %1, %2 : !y, !x
}
