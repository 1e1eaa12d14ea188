// ONNX Runtime needs codes between a layer and its sum or activation, where QAT
// trains no range. The quantizer that follows may give one.
// RUN: qfuse-opt %s --qfuse-place-qdq=target=onnxruntime | FileCheck %s

!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<u8:f32, 0.5:128>>
!coarse = tensor<2x2x!quant.uniform<u8:f32, 4.0:128>>

// CHECK-LABEL: func @addend(
// CHECK:         %[[Y:.+]] = qfuse.matmul
// CHECK-NEXT:    qfuse.quantize %[[Y]] {{.*}}<u8:f32, 1.0{{[0-9e+]*}}:12{{[78]}}>
func.func @addend(%x: !q) -> !q {
  %0 = qfuse.dequantize %x : !q to !f
  %1 = qfuse.matmul %0, %0 : (!f, !f) -> !f
  %2 = qfuse.add %1, %0 : (!f, !f) -> !f
  %3 = qfuse.quantize %2 : !f to !q
  return %3 : !q
}

// CHECK-LABEL: func @other_addend_is_coarse(
// CHECK:         %[[Y:.+]] = qfuse.matmul
// CHECK-NEXT:    qfuse.add %[[Y]]
func.func @other_addend_is_coarse(%x: !coarse) -> !q {
  %0 = qfuse.dequantize %x : !coarse to !f
  %1 = qfuse.matmul %0, %0 : (!f, !f) -> !f
  %2 = qfuse.add %1, %0 : (!f, !f) -> !f
  %3 = qfuse.quantize %2 : !f to !q
  return %3 : !q
}
