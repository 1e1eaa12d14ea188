// A convolution over three axes becomes one over two, whose channels are the planes under the window.
// RUN: %before | qfuse-opt --qkernel-split-volumes | %has_excerpt

//--- types.mlir
!volume = tensor<1x1x3x4x4xf32>
!w = tensor<1x1x2x1x1xf32>
!y = tensor<1x1x2x4x4xf32>

//--- before.mlir
func.func @main(%x: !volume) -> !y {
  %w = qfuse.constant dense<1.0> : !w
  %y = qkernel.conv %x, %w window <[2, 1, 1]> groups 1 : (!volume, !w) -> !y {
  ^bb0(%sum: f32):
    qkernel.yield %sum : f32
  }
  return %y : !y
}

//--- excerpt.txt
... = qkernel.generic ...
... = qkernel.conv ... window <[1, 1] ...> groups 1 : (tensor<2x2x4x4xf32>, tensor<1x2x1x1xf32>) -> ...
... = qfuse.reshape ...
... = qfuse.transpose ... permutation [0, 2, 1, 3, 4] ...
