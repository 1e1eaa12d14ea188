// RUN: split-file %s %t
// RUN: qfuse-opt %t/model.mlir --qfuse-place-qdq=stats=%t/stats.json | FileCheck %s

//--- stats.json
{"format": "qfuse-statistics", "version": 1, "tensors": {"skip": {"min": -3, "max": 254}}}

//--- model.mlir
!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>

// The new grid is symmetric, like the model's own.
// CHECK-LABEL: func @sum_is_quantized(
// CHECK-NEXT:    qfuse.quantize %arg1 {{.*}}<i8:f32, 2.000000e+00>
func.func @sum_is_quantized(%codes: !q, %skip: !f {qfuse.id = "skip"}) -> !q {
  %0 = qfuse.dequantize %codes : !q to !f
  %1 = qfuse.matmul %0, %0 : (!f, !f) -> !f
  %2 = qfuse.add %1, %skip : (!f, !f) -> !f
  %3 = qfuse.quantize %2 : !f to !q
  return %3 : !q
}

// CHECK-LABEL: func @sum_stays_float(
// CHECK:         qfuse.add %{{.+}}, %arg1
func.func @sum_stays_float(%codes: !q, %skip: !f {qfuse.id = "skip"}) -> !f {
  %0 = qfuse.dequantize %codes : !q to !f
  %1 = qfuse.matmul %0, %0 : (!f, !f) -> !f
  %2 = qfuse.add %1, %skip : (!f, !f) -> !f
  return %2 : !f
}
