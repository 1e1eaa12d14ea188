// RUN: qfuse-opt %s --qfuse-drop-pairs=target=tensorrt | FileCheck %s --check-prefixes=CHECK,TRT
// RUN: qfuse-opt %s --qfuse-drop-pairs=target=onnxruntime | FileCheck %s --check-prefixes=CHECK,ORT
// RUN: qfuse-opt %s --qfuse-drop-pairs="target=tensorrt exact" | FileCheck %s --check-prefixes=CHECK,EXACT

!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>
!relu = tensor<2x2x!quant.uniform<u8:f32, 0.5>>

// CHECK-LABEL: func @before_a_relu(
// CHECK-NEXT:    %[[Y:.+]] = qfuse.matmul
// TRT-NEXT:      qfuse.clamp %[[Y]]
// ORT-NEXT:      qfuse.clamp %[[Y]]
// EXACT-NEXT:    qfuse.quantize %[[Y]]
func.func @before_a_relu(%x: !f) -> !q {
  %0 = qfuse.matmul %x, %x : (!f, !f) -> !f
  %1 = qfuse.quantize %0 : !f to !q
  %2 = qfuse.dequantize %1 : !q to !f
  %3 = qfuse.clamp %2 min 0.0 : !f
  %4 = qfuse.quantize %3 : !f to !q
  return %4 : !q
}

// ONNX Runtime's sum is a kernel of its own, and needs the pair.
// CHECK-LABEL: func @before_a_sum(
// CHECK-NEXT:    %[[Y:.+]] = qfuse.matmul
// TRT-NEXT:      qfuse.add %[[Y]]
// ORT-NEXT:      qfuse.quantize %[[Y]]
func.func @before_a_sum(%x: !f) -> !q {
  %0 = qfuse.matmul %x, %x : (!f, !f) -> !f
  %1 = qfuse.quantize %0 : !f to !q
  %2 = qfuse.dequantize %1 : !q to !f
  %3 = qfuse.add %2, %x : (!f, !f) -> !f
  %4 = qfuse.quantize %3 : !f to !q
  return %4 : !q
}

// CHECK-LABEL: func @inside_a_silu(
// CHECK-NEXT:    %[[Y:.+]] = qfuse.matmul
// TRT-NEXT:      %[[Z:.+]] = qfuse.silu %[[Y]]
// TRT-NEXT:      qfuse.quantize %[[Z]]
// ORT-NEXT:      qfuse.quantize %[[Y]]
func.func @inside_a_silu(%x: !f) -> !q {
  %0 = qfuse.matmul %x, %x : (!f, !f) -> !f
  %1 = qfuse.quantize %0 : !f to !q
  %2 = qfuse.dequantize %1 : !q to !f
  %3 = qfuse.sigmoid %2 : !f
  %4 = qfuse.quantize %3 : !f to !relu
  %5 = qfuse.dequantize %4 : !relu to !f
  %6 = qfuse.mul %2, %5 : (!f, !f) -> !f
  %7 = qfuse.quantize %6 : !f to !q
  return %7 : !q
}

// CHECK-LABEL: func @clamp_on_codes(
// CHECK-NEXT:    %[[Y:.+]] = qfuse.matmul
// TRT-NEXT:      qfuse.clamp %[[Y]]
// EXACT-NEXT:    qfuse.clamp %[[Y]]
// ORT-NEXT:      qfuse.quantize %[[Y]]
func.func @clamp_on_codes(%x: !f) -> !q {
  %0 = qfuse.matmul %x, %x : (!f, !f) -> !f
  %1 = qfuse.quantize %0 : !f to !q
  %2 = qfuse.clamp %1 min 0.0 : !q
  return %2 : !q
}

// CHECK-LABEL: func @pair_is_a_relu(
// CHECK-NEXT:    %[[Y:.+]] = qfuse.matmul
// CHECK-NEXT:    qfuse.quantize %[[Y]]
func.func @pair_is_a_relu(%x: !f) -> !q {
  %0 = qfuse.matmul %x, %x : (!f, !f) -> !f
  %1 = qfuse.quantize %0 : !f to !relu
  %2 = qfuse.dequantize %1 : !relu to !f
  %3 = qfuse.add %2, %x : (!f, !f) -> !f
  %4 = qfuse.quantize %3 : !f to !q
  return %4 : !q
}

// CHECK-LABEL: func @second_reader(
// CHECK-NEXT:    %[[Y:.+]] = qfuse.matmul
// CHECK-NEXT:    qfuse.quantize %[[Y]]
func.func @second_reader(%x: !f) -> (!f, !q) {
  %0 = qfuse.matmul %x, %x : (!f, !f) -> !f
  %1 = qfuse.quantize %0 : !f to !q
  %2 = qfuse.dequantize %1 : !q to !f
  %3 = qfuse.clamp %2 min 0.0 : !f
  %4 = qfuse.quantize %3 : !f to !q
  return %2, %4 : !f, !q
}

// CHECK-LABEL: func @last_quantizer(
// CHECK-NEXT:    %[[Y:.+]] = qfuse.matmul
// CHECK-NEXT:    qfuse.quantize %[[Y]]
func.func @last_quantizer(%x: !f) -> !f {
  %0 = qfuse.matmul %x, %x : (!f, !f) -> !f
  %1 = qfuse.quantize %0 : !f to !q
  %2 = qfuse.dequantize %1 : !q to !f
  %3 = qfuse.clamp %2 min 0.0 : !f
  return %3 : !f
}

// CHECK-LABEL: func @two_in_a_row(
// ORT-NEXT:      qfuse.quantize %arg0 {{.*}}<i8:f32, 2.500000e-01>
// ORT-NEXT:      qfuse.dequantize
// ORT-NEXT:      return
// TRT-COUNT-2:   qfuse.quantize
// EXACT-COUNT-2: qfuse.quantize
!fine = tensor<2x2x!quant.uniform<i8:f32, 0.25>>
func.func @two_in_a_row(%x: !f) -> !f {
  %0 = qfuse.quantize %x : !f to !q
  %1 = qfuse.dequantize %0 : !q to !f
  %2 = qfuse.quantize %1 : !f to !fine
  %3 = qfuse.dequantize %2 : !fine to !f
  return %3 : !f
}
