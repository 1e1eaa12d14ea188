// RUN: split-file %s %t
// RUN: qfuse-opt %t/model.mlir --qfuse-apply-recipe="stats=%t/stats.json exclude=*head" \
// RUN:   --remarks-filter-missed=qfuse --verify-diagnostics | FileCheck %s
// RUN: qfuse-opt %t/bias.mlir --qfuse-apply-recipe="stats=%t/stats.json correct-bias" \
// RUN:   | FileCheck %s --check-prefix=BIAS
// RUN: qfuse-opt %t/bias.mlir --qfuse-apply-recipe="stats=%t/stats.json" \
// RUN:   | FileCheck %s --check-prefix=PLAIN
// RUN: qfuse-opt %t/chain.mlir --qfuse-apply-recipe="stats=%t/stats.json config=%t/config.json" \
// RUN:   | FileCheck %s --check-prefix=CONFIG
// RUN: not qfuse-opt %t/bias.mlir --qfuse-apply-recipe=stats=%t/config.json 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ERROR
// ERROR: config.json': it holds neither statistics nor encodings

//--- stats.json
{"format": "qfuse-statistics", "version": 1, "tensors": {
  "x": {"min": -32, "max": 95.5, "channel_count": 1, "channels": [
    [-32, 95.5, "0", "0"], [0, 8, "4398046511104", "0"]]},
  "y": {"min": -127.5, "max": 127.5},
  "relu": {"min": 0, "max": 63.75}}}

//--- model.mlir
!f = tensor<2x2xf32>

// CHECK-LABEL: func @layer(
// CHECK:         %[[Q:.+]] = qfuse.quantize %arg0 {{.*}}<u8:f32, 5.000000e-01:64>
// CHECK:         %[[X:.+]] = qfuse.dequantize %[[Q]]
// CHECK:         %[[CODES:.+]] = qfuse.constant dense<{{\[}}[127, -127], [3, 4]]>
// CHECK-SAME:      <i8:f32:1, {1.000000e+00,2.000000e+00}>
// CHECK:         %[[W:.+]] = qfuse.dequantize %[[CODES]]
// CHECK:         qfuse.matmul %[[X]], %[[W]]
func.func @layer(%x: !f {qfuse.id = "x"}) -> !f {
  %w = qfuse.constant dense<[[127.0, -254.0], [3.2, 8.0]]> : !f
  %0 = qfuse.matmul %x, %w : (!f, !f) -> !f
  return %0 : !f
}

// CHECK-LABEL: func @two_activations(
// CHECK-COUNT-2: qfuse.dequantize
func.func @two_activations(%x: !f {qfuse.id = "x"}, %y: !f {qfuse.id = "y"}) -> !f {
  %0 = qfuse.matmul %x, %y : (!f, !f) -> !f
  return %0 : !f
}

// CHECK-LABEL: func @one_range_is_missing(
// CHECK-NEXT:    qfuse.matmul %arg0, %arg1
func.func @one_range_is_missing(%x: !f {qfuse.id = "x"}, %z: !f {qfuse.id = "z"}) -> !f {
  // expected-remark @below {{its weight stays float: calibration has not seen it}}
  %0 = qfuse.matmul %x, %z : (!f, !f) -> !f
  return %0 : !f
}

// CHECK-LABEL: func @excluded(
// CHECK-NEXT:    qfuse.matmul %arg0, %arg0
func.func @excluded(%x: !f {qfuse.id = "x"}) -> !f {
  // expected-remark @unknown {{the node is excluded}}
  %0 = qfuse.matmul %x, %x : (!f, !f) -> !f loc("box_head")
  return %0 : !f
}

// CHECK-LABEL: func @outer_product(
// CHECK-NEXT:    qfuse.matmul %arg0, %arg1
func.func @outer_product(%x: tensor<2x1xf32> {qfuse.id = "x"},
                         %y: tensor<1x2xf32> {qfuse.id = "y"}) -> !f {
  // expected-remark @below {{it is an outer product}}
  %0 = qfuse.matmul %x, %y : (tensor<2x1xf32>, tensor<1x2xf32>) -> !f
  return %0 : !f
}

//--- bias.mlir
!f = tensor<2x2xf32>

// The second input has a mean of 4, and its first weight loses a quarter.
// BIAS: %[[B:.+]] = qfuse.constant dense<[1.000000e+00, 0.000000e+00]>
// BIAS: qfuse.matmul %{{.+}}, %{{.+}}, %[[B]] :
// PLAIN: qfuse.matmul %{{[0-9]+}}, %{{[0-9]+}} :
func.func @bias(%x: !f {qfuse.id = "x"}) -> !f {
  %w = qfuse.constant dense<[[127.0, 127.0], [3.25, 8.0]]> : !f
  %0 = qfuse.matmul %x, %w : (!f, !f) -> !f
  return %0 : !f
}

//--- config.json
{"defaults": {"ops": {"is_output_quantized": true}, "params": {"is_quantized": true}},
 "params": {}, "op_type": {}, "supergroups": [{"op_list": ["Gemm", "Relu"]}],
 "model_input": {"is_input_quantized": true}, "model_output": {}}

//--- chain.mlir
!f = tensor<2x2xf32>

// CONFIG-LABEL: func @fused(
// CONFIG:         %[[B:.+]] = qfuse.constant dense<[2, 4]> : tensor<2xi32>
// CONFIG:         %[[Y:.+]] = qfuse.matmul
// CONFIG-NEXT:    %[[RELU:.+]] = qfuse.clamp %[[Y]]
// CONFIG-NEXT:    qfuse.quantize %[[RELU]] {{.*}}<u8:f32, 2.500000e-01>
func.func @fused(%x: !f {qfuse.id = "x"}) -> !f {
  %w = qfuse.constant dense<[[255.0, 0.0], [3.0, 8.0]]> : !f
  %b = qfuse.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = qfuse.matmul %x, %w, %b {qfuse.id = "y"} : (!f, !f, tensor<2xf32>) -> !f
  %1 = qfuse.clamp %0 min 0.0 {qfuse.id = "relu"} : !f
  return %1 : !f
}

// CONFIG-LABEL: func @second_reader(
// CONFIG-NOT:     tensor<2xi32>
// CONFIG:         %[[Y:.+]] = qfuse.matmul
// CONFIG-NEXT:    qfuse.quantize %[[Y]]
func.func @second_reader(%x: !f {qfuse.id = "x"}) -> (!f, !f) {
  %0 = qfuse.matmul %x, %x transpose_weight {qfuse.id = "y"} : (!f, !f) -> !f
  %1 = qfuse.clamp %0 min 0.0 {qfuse.id = "relu"} : !f
  return %0, %1 : !f, !f
}
