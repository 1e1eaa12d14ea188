// RUN: split-file %s %t
// RUN: qfuse-opt %t/model.mlir --qfuse-quantize-float8='stats=%t/stats.json target=tensorrt' | FileCheck %s

//--- stats.json
{"format": "qfuse-statistics", "version": 1, "tensors": {"x": {"min": -896, "max": 5}}}

//--- model.mlir
!f = tensor<16x16xf32>

// CHECK-LABEL: func @product(
// CHECK:         %[[SCALE:.+]] = qfuse.constant dense<2.000000e+00>
// CHECK:         %[[Q:.+]] = qfuse.quantize_float8 %arg0, %[[SCALE]]
// CHECK:         %[[X:.+]] = qfuse.dequantize_float8 %[[Q]], %[[SCALE]]
// CHECK:         %[[CODES:.+]] = qfuse.constant dense<-4.480000e+02> : tensor<16x16xf8E4M3FN>
// CHECK:         %[[W:.+]] = qfuse.dequantize_float8 %[[CODES]]
// CHECK:         qfuse.matmul %[[X]], %[[W]]
func.func @product(%x: !f {qfuse.id = "x"}) -> !f {
  %w = qfuse.constant dense<-7.0> : !f
  %y = qfuse.matmul %x, %w : (!f, !f) -> !f
  return %y : !f
}

// CHECK-LABEL: func @no_range(
// CHECK-NOT:     float8
func.func @no_range(%x: !f {qfuse.id = "other"}) -> !f {
  %w = qfuse.constant dense<-7.0> : !f
  %y = qfuse.matmul %x, %w : (!f, !f) -> !f
  return %y : !f
}

// CHECK-LABEL: func @attention(
// CHECK:         %[[X:.+]] = qfuse.dequantize_float8
// CHECK:         qfuse.matmul %[[X]], %[[X]]
// CHECK:         %[[P:.+]] = qfuse.dequantize_float8
// CHECK:         qfuse.matmul %[[P]], %[[X]]
func.func @attention(%x: !f {qfuse.id = "x"}) -> !f {
  %scores = qfuse.matmul %x, %x : (!f, !f) -> !f
  %p = qfuse.normalize %scores by <softmax from 1 to 1> : !f
  %y = qfuse.matmul %p, %x : (!f, !f) -> !f
  return %y : !f
}

// CHECK-LABEL: func @no_softmax(
// CHECK-NOT:     float8
func.func @no_softmax(%x: !f {qfuse.id = "x"}) -> !f {
  %scores = qfuse.matmul %x, %x : (!f, !f) -> !f
  %p = qfuse.sigmoid %scores : !f
  %y = qfuse.matmul %p, %x : (!f, !f) -> !f
  return %y : !f
}
