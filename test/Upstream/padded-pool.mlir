// A quantize crosses a pad of minus infinity, which becomes the lowest code.
// RUN: qfuse-opt %s --qfuse-propagate-qdq | FileCheck %s

// CHECK: qfuse.quantize %arg0
// CHECK: %[[LOW:.+]] = arith.constant -128 : i8
// CHECK: tensor.yield %[[LOW]]
// CHECK: linalg.pooling_nchw_max {{.*}}xi8>
!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x1x4x4xf32>) -> tensor<1x1x2x2x!q> {
  %low = arith.constant 0xFF800000 : f32
  %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%a: index, %b: index, %c: index, %d: index):
    tensor.yield %low : f32
  } : tensor<1x1x4x4xf32> to tensor<1x1x6x6xf32>
  %e = tensor.empty() : tensor<1x1x2x2xf32>
  %i = linalg.fill ins(%low : f32) outs(%e : tensor<1x1x2x2xf32>) -> tensor<1x1x2x2xf32>
  %k = tensor.empty() : tensor<3x3xf32>
  %m = linalg.pooling_nchw_max {strides = dense<2> : vector<2xi64>, dilations = dense<1> : vector<2xi64>}
      ins(%p, %k : tensor<1x1x6x6xf32>, tensor<3x3xf32>) outs(%i : tensor<1x1x2x2xf32>) -> tensor<1x1x2x2xf32>
  %y = qfuse.quantize %m : tensor<1x1x2x2xf32> to tensor<1x1x2x2x!q>
  return %y : tensor<1x1x2x2x!q>
}
