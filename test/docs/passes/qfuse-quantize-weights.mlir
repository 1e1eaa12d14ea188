// Each block of 64 weights in a column gets a scale. TensorRT takes no zero points.
// RUN: %before | qfuse-opt --qfuse-quantize-weights=target=tensorrt | %has_excerpt

//--- types.mlir
!x = tensor<1x128xf32>
!w = tensor<128x16xf32>
!y = tensor<1x16xf32>

//--- before.mlir
func.func @main(%x: !x) -> !y {
  %w = qfuse.constant dense<3.5> : !w
  %y = qfuse.matmul %x, %w : (!x, !w) -> !y
  return %y : !y
}

//--- excerpt.txt
%0 = qfuse.constant ... : tensor<128x16xi4>
%1 = qfuse.constant dense<5.000000e-01> : tensor<2x16xf32>
%2 = qfuse.dequantize_blocks %0, %1 axis 0 block_size 64 ...
%3 = qfuse.matmul %arg0, %2 ...
