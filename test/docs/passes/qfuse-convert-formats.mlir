// TensorRT takes no zero point. This one is the middle code, so the codes only shift.
// RUN: %before | qfuse-opt --qfuse-convert-formats=target=tensorrt | %is_after

//--- types.mlir
!x = tensor<1x64xf32>
!w = tensor<64x2xf32>
!f = tensor<1x2xf32>

//--- before.mlir
func.func @main(%x: !x) -> !f {
  %codes = qfuse.constant dense<11> : tensor<64x2xui4>
  %scales = qfuse.constant dense<0.5> : !f
  %zeros = qfuse.constant dense<8> : tensor<1x2xui4>
  %w = qfuse.dequantize_blocks %codes, %scales, %zeros axis 0 block_size 64
      : (tensor<64x2xui4>, !f, tensor<1x2xui4>) -> !w
  %y = qfuse.matmul %x, %w : (!x, !w) -> !f
  return %y : !f
}

//--- after.mlir
func.func @main(%x: !x) -> !f {
  %codes = qfuse.constant dense<3> : tensor<64x2xi4>
  %scales = qfuse.constant dense<0.5> : !f
  %w = qfuse.dequantize_blocks %codes, %scales axis 0 block_size 64 : (tensor<64x2xi4>, !f) -> !w
  %y = qfuse.matmul %x, %w : (!x, !w) -> !f
  return %y : !f
}
