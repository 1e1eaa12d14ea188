// RUN: qfuse-opt %s --qfuse-quantize-recurrent='min-elements=0 target=onnxruntime' | FileCheck %s
// RUN: qfuse-opt %s --qfuse-quantize-recurrent=min-elements=0 | FileCheck %s --check-prefix=GENERIC

// GENERIC-NOT: DynamicQuantizeLSTM

!x = tensor<3x1x2xf32>
!w = tensor<1x8x2xf32>
!y = tensor<3x1x1x2xf32>

// CHECK-LABEL: func @steps_first(
// CHECK:         qfuse.constant dense<64> : tensor<1x2x8xi8>
// CHECK:         qfuse.opaque "com.microsoft.DynamicQuantizeLSTM"
// CHECK-SAME:    "absent inputs" = array<i64: 3, 4, 5, 6, 7>, hidden_size = 2
func.func @steps_first(%x: !x) -> !y {
  %w = qfuse.constant dense<0.5> : !w
  %y = qfuse.opaque "LSTM"(%x, %w, %w) {onnx.attributes = {hidden_size = 2, layout = 0}}
      : (!x, !w, !w) -> !y
  return %y : !y
}

// CHECK-LABEL: func @batch_first(
// CHECK:         qfuse.opaque "LSTM"
func.func @batch_first(%x: !x) -> !y {
  %w = qfuse.constant dense<0.5> : !w
  %y = qfuse.opaque "LSTM"(%x, %w, %w) {onnx.attributes = {hidden_size = 2, layout = 1}}
      : (!x, !w, !w) -> !y
  return %y : !y
}
