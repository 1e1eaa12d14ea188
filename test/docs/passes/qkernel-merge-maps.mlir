// The map becomes part of the product's epilogue.
// RUN: %before | qfuse-opt --qkernel-merge-maps | %is_after

//--- types.mlir
!f = tensor<2x2xf32>

//--- before.mlir
func.func @main(%x: !f, %w: !f) -> !f {
  %product = qkernel.matmul %x, %w : (!f, !f) -> !f {
  ^bb0(%sum: f32):
    qkernel.yield %sum : f32
  }
  %y = qkernel.map with %product : (!f) -> !f {
  ^bb0(%element: f32):
    %negated = arith.negf %element : f32
    qkernel.yield %negated : f32
  }
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f, %w: !f) -> !f {
  %y = qkernel.matmul %x, %w : (!f, !f) -> !f {
  ^bb0(%sum: f32):
    %negated = arith.negf %sum : f32
    qkernel.yield %negated : f32
  }
  return %y : !f
}
