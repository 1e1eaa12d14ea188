// RUN: qfuse-opt %s --qfuse-place-qdq | FileCheck %s

!i = !quant.uniform<i8:f32, 0.5>
!rows = !quant.uniform<i8:f32:0, {0.5, 0.25}>
!f = tensor<2x2xf32>

// CHECK-LABEL: func @quantized(
// CHECK-NEXT:    qfuse.constant dense<{{\[}}[2, -4], [127, 0]]>
// CHECK-NEXT:    qfuse.dequantize
func.func @quantized() -> !f {
  %0 = qfuse.constant dense<[[1.0, -2.0], [100.0, 0.1]]> : !f
  %1 = qfuse.quantize %0 : !f to tensor<2x2x!i>
  %2 = qfuse.dequantize %1 : tensor<2x2x!i> to !f
  return %2 : !f
}

// Runtimes differ in how they divide half floats.
// CHECK-LABEL: func @half_floats(
// CHECK:         qfuse.quantize
func.func @half_floats() -> tensor<2x!i> {
  %0 = qfuse.constant dense<1.0> : tensor<2xf16>
  %1 = qfuse.quantize %0 : tensor<2xf16> to tensor<2x!i>
  return %1 : tensor<2x!i>
}

// CHECK-LABEL: func @clipped(
// CHECK-NEXT:    qfuse.constant dense<{{\[}}[-127, 127], [1, 2]]>
// CHECK-NEXT:    qfuse.dequantize
func.func @clipped() -> !f {
  %0 = qfuse.constant dense<[[-128, 127], [1, 2]]> : tensor<2x2xi8> as tensor<2x2x!i>
  %1 = qfuse.clamp %0 min -63.5 max 63.5 : tensor<2x2x!i>
  %2 = qfuse.dequantize %1 : tensor<2x2x!i> to !f
  return %2 : !f
}

// The scales follow their axis.
// CHECK-LABEL: func @transposed(
// CHECK-NEXT:    qfuse.constant dense<{{\[}}[1, 3], [2, 4]]> {{.*}}<i8:f32:1, {5.000000e-01,2.500000e-01}>
// CHECK-NEXT:    qfuse.dequantize
// CHECK-NEXT:    return
func.func @transposed() -> !f {
  %0 = qfuse.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8> as tensor<2x2x!rows>
  %1 = qfuse.dequantize %0 : tensor<2x2x!rows> to !f
  %2 = qfuse.transpose %1 permutation [1, 0] : !f to !f
  return %2 : !f
}

// A second copy would make the file larger.
// CHECK-LABEL: func @read_both_ways(
// CHECK:         qfuse.transpose
func.func @read_both_ways() -> (!f, !f) {
  %0 = qfuse.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8> as tensor<2x2x!rows>
  %1 = qfuse.dequantize %0 : tensor<2x2x!rows> to !f
  %2 = qfuse.transpose %1 permutation [1, 0] : !f to !f
  return %1, %2 : !f, !f
}
