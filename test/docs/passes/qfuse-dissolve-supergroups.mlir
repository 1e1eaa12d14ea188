// The body of a supergroup takes the supergroup's place.
// RUN: %before | qfuse-opt --qfuse-dissolve-supergroups | %is_after

//--- types.mlir
!f = tensor<4xf32>

//--- before.mlir
func.func @main(%x: !f) -> !f {
  %y = qfuse.supergroup(%a = %x : !f) -> !f {
    %sum = add %a, %a : (!f, !f) -> !f
    %relu = clamp %sum min 0.0 : !f
    yield %relu : !f
  }
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f) -> !f {
  %sum = qfuse.add %x, %x : (!f, !f) -> !f
  %y = qfuse.clamp %sum min 0.0 : !f
  return %y : !f
}
