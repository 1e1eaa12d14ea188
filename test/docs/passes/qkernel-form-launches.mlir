// Neither map reads what the other writes, so the two tasks share one launch.
// REQUIRES: cuda
// RUN: %before | qfuse-opt --qkernel-assign-layouts --qkernel-assign-buffers --qkernel-choose-tiles --qkernel-pack-weights --qkernel-form-launches | %has_excerpt
// RUN: FileCheck %s --input-file %t/actual.mlir --implicit-check-not=qkernel.launch
// CHECK: qkernel.launch

//--- types.mlir
!f = tensor<64xf32>

//--- before.mlir
func.func @main(%a: !f, %b: !f) -> (!f, !f) {
  %c = qkernel.map with %a : (!f) -> !f {
  ^bb0(%element: f32):
    %negated = arith.negf %element : f32
    qkernel.yield %negated : f32
  }
  %d = qkernel.map with %b : (!f) -> !f {
  ^bb0(%element: f32):
    %magnitude = math.absf %element : f32
    qkernel.yield %magnitude : f32
  }
  return %c, %d : !f, !f
}

//--- excerpt.txt
qkernel.launch estimate ... {
  qkernel.task ... ins(%arg0 ...
    ... = arith.negf ...
  qkernel.task ... ins(%arg1 ...
    ... = math.absf ...
