// A softmax that release 0.1.0 stored is exported along the axis that a kernel takes.
// RUN: qfuse-translate --export-onnx %s | qfuse-translate --import-onnx | FileCheck %s

// CHECK: qfuse.normalize %arg0 by <softmax from 1 to 1>
func.func @main(%x: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  %y = qfuse.opaque "Softmax"(%x) {qfuse.norm = #qfuse.norm<softmax from 1 to 1>} : (tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  return %y : tensor<1x2x3xf32>
}
