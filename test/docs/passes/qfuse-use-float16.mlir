// The activation works in float16. Casts keep the model's input and output in float32.
// RUN: %before | qfuse-opt --qfuse-use-float16=target=tensorrt-fp16 | %is_after

//--- types.mlir
!f = tensor<4xf32>
!h = tensor<4xf16>

//--- before.mlir
func.func @main(%x: !f) -> !f {
  %y = qfuse.tanh %x : !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !f) -> !f {
  %narrow = qfuse.math cast %x : (!f) -> !h
  %tanh = qfuse.tanh %narrow : !h
  %y = qfuse.math cast %tanh : (!h) -> !f
  return %y : !f
}
