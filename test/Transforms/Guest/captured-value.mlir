// A fused op whose body reads an outer scalar gets it as an input of its group.
// RUN: qfuse-opt %s --qfuse-optimize=target=%S/Inputs/foreign.json | FileCheck %s
// RUN: qfuse-opt %s --qfuse-optimize=target=%S/Inputs/foreign.json --convert-qfuse-to-linalg \
// RUN:   | FileCheck %s --check-prefix=LOWERED --implicit-check-not=qfuse.

// CHECK:      qfuse.supergroup({{.*}}, %[[ZERO:[a-z0-9]+]] = %cst : f32)
// CHECK:        arith.maximumf %in, %[[ZERO]]
// LOWERED:    math.tanh
// LOWERED:    arith.maximumf
#id = affine_map<(i) -> (i)>
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<4xf32>
  %a = qfuse.tanh %x : tensor<4xf32>
  %y = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
      ins(%a : tensor<4xf32>) outs(%e : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %m = arith.maximumf %in, %zero : f32
    linalg.yield %m : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}
