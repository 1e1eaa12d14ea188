// RUN: split-file %s %t
// RUN: qfuse-opt %t/model.mlir --qfuse-legalize="target=onnxruntime stats=%t/stats.json" | FileCheck %s

//--- stats.json
{"format": "qfuse-statistics", "version": 1, "tensors": {"y": {"min": -102, "max": 25.5}}}

//--- model.mlir
!f = tensor<1x1x4xf32>
!q = tensor<1x1x4x!quant.uniform<u8:f32, 0.5:128>>
!w = tensor<1x1x1x!quant.uniform<i8:f32, 0.25>>

// HardSwish is 0 below -3, so the grid runs from -3.5 to 25.5.
// CHECK-LABEL: func @hard_swish(
// CHECK:         qfuse.quantize {{.*}}<u8:f32, 0.1137{{[0-9]*}}:31>
func.func @hard_swish(%codes: !q, %stored: !w) -> !f {
  %x = qfuse.dequantize %codes : !q to !f
  %w = qfuse.dequantize %stored : !w to tensor<1x1x1xf32>
  %0 = qfuse.conv %x, %w window <[1]> {qfuse.id = "y"} : (!f, tensor<1x1x1xf32>) -> !f
  %1 = qfuse.hard_swish %0 : !f
  return %1 : !f
}

// CHECK-LABEL: func @second_reader(
// CHECK:         qfuse.quantize {{.*}}<u8:f32, 5.000000e-01:204>
func.func @second_reader(%codes: !q, %stored: !w) -> (!f, !f) {
  %x = qfuse.dequantize %codes : !q to !f
  %w = qfuse.dequantize %stored : !w to tensor<1x1x1xf32>
  %0 = qfuse.conv %x, %w window <[1]> {qfuse.id = "y"} : (!f, tensor<1x1x1xf32>) -> !f
  %1 = qfuse.hard_swish %0 : !f
  return %0, %1 : !f, !f
}
