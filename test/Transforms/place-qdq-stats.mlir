// RUN: split-file %s %t
// RUN: qfuse-opt %t/model.mlir --qfuse-place-qdq=stats=%t/stats.json | FileCheck %s
// RUN: qfuse-opt %t/leaky.mlir --qfuse-place-qdq="target=onnxruntime stats=%t/stats.json" \
// RUN:   | FileCheck %s --check-prefix=LEAKY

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

//--- leaky.mlir
!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<u8:f32, 0.5:16>>

// The input needs no codes for what the next quantizer cuts off.
// LEAKY-LABEL: func @takes_the_next_scale(
// LEAKY:         %[[SUM:.+]] = qfuse.matmul
// LEAKY-NEXT:    qfuse.quantize %[[SUM]] {{.*}}<u8:f32, 5.000000e-01:16>
func.func @takes_the_next_scale(%codes: !q) -> !q {
  %0 = qfuse.dequantize %codes : !q to !f
  %1 = qfuse.matmul %0, %0 {qfuse.id = "skip"} : (!f, !f) -> !f
  %2 = qfuse.leaky_relu %1 alpha 0.25 : !f
  %3 = qfuse.quantize %2 : !f to !q
  return %3 : !q
}

// LEAKY-LABEL: func @negative_slope(
// LEAKY:         %[[SUM:.+]] = qfuse.matmul
// LEAKY-NEXT:    qfuse.quantize %[[SUM]] {{.*}}<u8:f32, 1.0{{[0-9]*}}:3>
func.func @negative_slope(%codes: !q) -> !q {
  %0 = qfuse.dequantize %codes : !q to !f
  %1 = qfuse.matmul %0, %0 {qfuse.id = "skip"} : (!f, !f) -> !f
  %2 = qfuse.leaky_relu %1 alpha -0.25 : !f
  %3 = qfuse.quantize %2 : !f to !q
  return %3 : !q
}
