// Both weights become int8 with the gates last. Their scales and zero points follow the other inputs.
// RUN: %before | qfuse-opt --qfuse-quantize-recurrent=target=onnxruntime | %has_excerpt

//--- types.mlir
!x = tensor<9x1x128xf32>
!w = tensor<1x512x128xf32>
!y = tensor<9x1x1x128xf32>

//--- before.mlir
func.func @main(%x: !x) -> !y {
  %w = qfuse.constant dense<0.5> : !w
  %y = qfuse.opaque "LSTM"(%x, %w, %w) {onnx.attributes = {hidden_size = 128}} : (!x, !w, !w) -> !y
  return %y : !y
}

//--- excerpt.txt
%0 = qfuse.constant ... : tensor<1x128x512xi8>
%1 = qfuse.constant ... : tensor<1x512xf32>
%2 = qfuse.constant ... : tensor<1x512xi8>
%6 = qfuse.opaque "com.microsoft.DynamicQuantizeLSTM"(%arg0, %0, %3, %1, %2, %4, %5) ...
