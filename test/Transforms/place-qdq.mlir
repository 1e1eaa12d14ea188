// RUN: qfuse-opt %s --qfuse-place-qdq --remarks-filter-missed=qfuse \
// RUN:   --verify-diagnostics | FileCheck %s

!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>
!fine = tensor<2x2x!quant.uniform<i8:f32, 0.25>>
!relu = tensor<2x2x!quant.uniform<u8:f32, 0.5>>

// CHECK-LABEL: func @skip_edge(
// CHECK:         %[[TRUNK:.+]] = qfuse.dequantize
// CHECK:         %[[Y:.+]] = qfuse.matmul %[[TRUNK]]
// CHECK-NEXT:    qfuse.add %[[Y]], %[[TRUNK]]
func.func @skip_edge(%x: !f, %codes: !q) -> !f {
  %0 = qfuse.quantize %x : !f to !q
  %1 = qfuse.dequantize %0 : !q to !f
  %w = qfuse.dequantize %codes : !q to !f
  %2 = qfuse.matmul %1, %w : (!f, !f) -> !f
  %3 = qfuse.add %2, %x : (!f, !f) -> !f
  return %3 : !f
}

// CHECK-LABEL: func @float_layer(
// CHECK:         qfuse.add %{{.+}}, %arg0
func.func @float_layer(%x: !f, %w: !f) -> !f {
  %0 = qfuse.quantize %x : !f to !q
  %1 = qfuse.dequantize %0 : !q to !f
  // expected-remark @below {{its weight has no quantizer}}
  %2 = qfuse.matmul %1, %w : (!f, !f) -> !f
  %3 = qfuse.add %2, %x : (!f, !f) -> !f
  return %3 : !f
}

// A grid that starts at zero may be all that is left of a Relu.
// CHECK-LABEL: func @quantizer_is_a_relu(
// CHECK:         qfuse.add %{{.+}}, %arg0
func.func @quantizer_is_a_relu(%x: !f, %codes: !q) -> !f {
  %0 = qfuse.quantize %x : !f to !relu
  %1 = qfuse.dequantize %0 : !relu to !f
  %w = qfuse.dequantize %codes : !q to !f
  %2 = qfuse.matmul %1, %w : (!f, !f) -> !f
  // expected-remark @below {{no range is known for it}}
  %3 = qfuse.add %2, %x : (!f, !f) -> !f
  return %3 : !f
}

// CHECK-LABEL: func @four_bits_are_not_lent(
// CHECK:         qfuse.add %{{.+}}, %arg0
func.func @four_bits_are_not_lent(%x: !f, %codes: !q) -> !f {
  %0 = qfuse.quantize %x : !f to tensor<2x2x!quant.uniform<i4:f32, 0.5>>
  %1 = qfuse.dequantize %0 : tensor<2x2x!quant.uniform<i4:f32, 0.5>> to !f
  %w = qfuse.dequantize %codes : !q to !f
  %2 = qfuse.matmul %1, %w : (!f, !f) -> !f
  // expected-remark @below {{no range is known for it}}
  %3 = qfuse.add %2, %x : (!f, !f) -> !f
  return %3 : !f
}

// CHECK-LABEL: func @quantizer_follows_a_relu(
// CHECK:         %[[TRUNK:.+]] = qfuse.dequantize
// CHECK:         qfuse.add %{{.+}}, %[[TRUNK]]
func.func @quantizer_follows_a_relu(%raw: !f, %codes: !q) -> !f {
  %x = qfuse.clamp %raw min 0.0 : !f
  %0 = qfuse.quantize %x : !f to !relu
  %1 = qfuse.dequantize %0 : !relu to !f
  %w = qfuse.dequantize %codes : !q to !f
  %2 = qfuse.matmul %1, %w : (!f, !f) -> !f
  %3 = qfuse.add %2, %x : (!f, !f) -> !f
  return %3 : !f
}

// CHECK-LABEL: func @trained_after_transpose(
// CHECK-NEXT:    qfuse.quantize %arg0 : {{.+}}2.500000e-01
// CHECK-NEXT:    %[[X:.+]] = qfuse.dequantize
// CHECK:         qfuse.matmul %[[X]]
func.func @trained_after_transpose(%x: !f, %codes: !q) -> (!f, !fine) {
  %w = qfuse.dequantize %codes : !q to !f
  %0 = qfuse.matmul %x, %w : (!f, !f) -> !f
  %1 = qfuse.transpose %x permutation [1, 0] : !f to !f
  %2 = qfuse.quantize %1 : !f to !fine
  return %0, %2 : !f, !fine
}

// CHECK-LABEL: func @trained_on_a_part(
// CHECK:         qfuse.matmul %arg0
func.func @trained_on_a_part(%x: !f, %codes: !q) -> (!f, !fine) {
  %w = qfuse.dequantize %codes : !q to !f
  // expected-remark @below {{no range is known for it}}
  %0 = qfuse.matmul %x, %w : (!f, !f) -> !f
  %1 = qfuse.pick "Gather"(%x) data [0] : (!f) -> !f
  %2 = qfuse.quantize %1 : !f to !fine
  return %0, %2 : !f, !fine
}

// 6 / 127
// CHECK-LABEL: func @relu6_bounds(
// CHECK-NEXT:    %[[X:.+]] = qfuse.clamp
// CHECK-NEXT:    qfuse.quantize %[[X]] : {{.+}}<i8:f32, 0.04724409
func.func @relu6_bounds(%raw: !f, %codes: !q) -> !f {
  %x = qfuse.clamp %raw min 0.0 max 6.0 : !f
  %w = qfuse.dequantize %codes : !q to !f
  %0 = qfuse.matmul %x, %w : (!f, !f) -> !f
  return %0 : !f
}

// CHECK-LABEL: func @overflow_guard_bounds(
// CHECK-NOT:     qfuse.quantize
func.func @overflow_guard_bounds(%raw: !f, %codes: !q) -> !f {
  %x = qfuse.clamp %raw min 0.0 max 65504.0 : !f
  %w = qfuse.dequantize %codes : !q to !f
  // expected-remark @below {{no range is known for it}}
  %0 = qfuse.matmul %x, %w : (!f, !f) -> !f
  return %0 : !f
}

// CHECK-LABEL: func @siblings(
// CHECK-NEXT:    %[[Q:.+]] = qfuse.quantize
// CHECK-NEXT:    %[[DQ:.+]] = qfuse.dequantize %[[Q]]
// CHECK-NEXT:    %[[OTHER:.+]] = qfuse.quantize
// CHECK-NEXT:    return %[[DQ]], %[[DQ]], %[[OTHER]]
func.func @siblings(%x: !f) -> (!f, !f, !fine) {
  %0 = qfuse.quantize %x : !f to !q
  %1 = qfuse.dequantize %0 : !q to !f
  %2 = qfuse.quantize %x : !f to !q
  %3 = qfuse.dequantize %2 : !q to !f
  %4 = qfuse.quantize %x : !f to !fine
  return %1, %3, %4 : !f, !f, !fine
}

// Ties go to even, and the ends saturate.
// CHECK-LABEL: func @stores_weights(
// CHECK-NEXT:    %[[W:.+]] = qfuse.constant dense<{{\[\[}}0, 2], [127, -128]]>
// CHECK-NEXT:    return %[[W]]
func.func @stores_weights() -> !q {
  %w = qfuse.constant dense<[[0.25, 0.75], [100.0, -100.0]]> : !f
  %0 = qfuse.quantize %w : !f to !q
  return %0 : !q
}

// CHECK-LABEL: func @half_weights(
// CHECK:         qfuse.quantize
func.func @half_weights() -> !q {
  %w = qfuse.constant dense<0.25> : tensor<2x2xf16>
  %0 = qfuse.quantize %w : tensor<2x2xf16> to !q
  return %0 : !q
}

!rows = tensor<2x3x!quant.uniform<i8:f32:0, {0.5, 0.25}>>

// CHECK-LABEL: func @transposed_weights(
// CHECK-NEXT:    qfuse.constant dense<{{\[\[}}1, 4], [2, 5], [3, 6]]> {{.+}}<i8:f32:1,
// CHECK-NEXT:    %[[W:.+]] = qfuse.dequantize
// CHECK-NEXT:    return %[[W]]
func.func @transposed_weights() -> tensor<3x2xf32> {
  %0 = qfuse.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8> as !rows
  %1 = qfuse.dequantize %0 : !rows to tensor<2x3xf32>
  %2 = qfuse.transpose %1 permutation [1, 0] : tensor<2x3xf32> to tensor<3x2xf32>
  return %2 : tensor<3x2xf32>
}

// Tied weights would be stored twice.
// CHECK-LABEL: func @tied_weights(
// CHECK:         qfuse.transpose
func.func @tied_weights() -> (tensor<2x3xf32>, tensor<3x2xf32>) {
  %0 = qfuse.constant dense<1> : tensor<2x3xi8> as !rows
  %1 = qfuse.dequantize %0 : !rows to tensor<2x3xf32>
  %2 = qfuse.transpose %1 permutation [1, 0] : tensor<2x3xf32> to tensor<3x2xf32>
  return %1, %2 : tensor<2x3xf32>, tensor<3x2xf32>
}
