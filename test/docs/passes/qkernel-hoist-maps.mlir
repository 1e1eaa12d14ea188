// The map moves above the transpose, and there joins the product's epilogue.
// RUN: %before | qfuse-opt --qkernel-hoist-maps | %is_after

//--- types.mlir
!f = tensor<2x2xf32>

//--- before.mlir
func.func @main(%x: !f, %w: !f) -> !f {
  %product = qkernel.matmul %x, %w : (!f, !f) -> !f {
  ^bb0(%sum: f32):
    qkernel.yield %sum : f32
  }
  %turned = qfuse.transpose %product permutation [1, 0] : !f to !f
  %y = qkernel.map with %turned : (!f) -> !f {
  ^bb0(%element: f32):
    %negated = arith.negf %element : f32
    qkernel.yield %negated : f32
  }
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f, %w: !f) -> !f {
  %product = qkernel.matmul %x, %w : (!f, !f) -> !f {
  ^bb0(%sum: f32):
    %negated = arith.negf %sum : f32
    qkernel.yield %negated : f32
  }
  %y = qfuse.transpose %product permutation [1, 0] : !f to !f
  return %y : !f
}
