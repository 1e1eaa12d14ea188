// RUN: qfuse-opt %s --qfuse-legalize=target=onnxruntime | FileCheck %s
// RUN: qfuse-opt %s --qfuse-legalize=target=tensorrt | FileCheck %s --check-prefix=TRT

!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<u8:f32, 0.5:128>>
!fine = tensor<2x2x!quant.uniform<u8:f32, 0.25:128>>
!relu = tensor<2x2x!quant.uniform<u8:f32, 0.5>>
!weight = tensor<2x2x!quant.uniform<i8:f32, 0.25>>
!bias = tensor<2x!quant.uniform<i32:f32, 0.125>>

// CHECK-LABEL: func @result_has_a_float_reader(
// CHECK:         %[[Y:.+]] = qfuse.add
// CHECK-NEXT:    %[[CODES:.+]] = qfuse.quantize %[[Y]] {{.*}}2.500000e-01:128>
// CHECK-NEXT:    %[[Z:.+]] = qfuse.dequantize %[[CODES]]
// CHECK:         qfuse.tanh %[[Z]]
// TRT-LABEL:   func @result_has_a_float_reader(
// TRT:           %[[Y:.+]] = qfuse.add
// TRT:           qfuse.tanh %[[Y]]
func.func @result_has_a_float_reader(%x: !q) -> (!fine, !f) {
  %0 = qfuse.dequantize %x : !q to !f
  %1 = qfuse.add %0, %0 : (!f, !f) -> !f
  %2 = qfuse.quantize %1 : !f to !fine
  %3 = qfuse.tanh %1 : !f
  return %2, %3 : !fine, !f
}

// CHECK-LABEL: func @floats_are_wanted(
// CHECK-NOT:     qfuse.quantize
func.func @floats_are_wanted(%x: !q) -> !f {
  %0 = qfuse.dequantize %x : !q to !f
  %1 = qfuse.sigmoid %0 : !f
  return %1 : !f
}

// CHECK-LABEL: func @float_bias(
// CHECK:         qfuse.constant dense<[8, -4]> : tensor<2xi32> {{.*}}1.250000e-01>
// TRT-LABEL:   func @float_bias(
// TRT-NOT:       i32
func.func @float_bias(%x: !q) -> !f {
  %0 = qfuse.dequantize %x : !q to !f
  %codes = qfuse.constant dense<1> : tensor<2x2xi8> as !weight
  %w = qfuse.dequantize %codes : !weight to !f
  %b = qfuse.constant dense<[1.0, -0.5]> : tensor<2xf32>
  %1 = qfuse.matmul %0, %w, %b : (!f, !f, tensor<2xf32>) -> !f
  return %1 : !f
}

// CHECK-LABEL: func @integer_bias(
// CHECK:         qfuse.constant dense<[8, -4]> : tensor<2xi32>
// TRT-LABEL:   func @integer_bias(
// TRT:           qfuse.constant dense<[1.000000e+00, -5.000000e-01]> : tensor<2xf32>
func.func @integer_bias(%x: !q, %codes: !weight) -> !f {
  %0 = qfuse.dequantize %x : !q to !f
  %w = qfuse.dequantize %codes : !weight to !f
  %sums = qfuse.constant dense<[8, -4]> : tensor<2xi32> as !bias
  %b = qfuse.dequantize %sums : !bias to tensor<2xf32>
  %1 = qfuse.matmul %0, %w, %b : (!f, !f, tensor<2xf32>) -> !f
  return %1 : !f
}

// CHECK-LABEL: func @bias_of_a_float_layer(
// CHECK-NOT:     i32
func.func @bias_of_a_float_layer(%x: !f) -> !f {
  %b = qfuse.constant dense<[1.0, -0.5]> : tensor<2xf32>
  %0 = qfuse.matmul %x, %x, %b : (!f, !f, tensor<2xf32>) -> !f
  return %0 : !f
}

// CHECK-LABEL: func @silu(
// CHECK-NEXT:    %[[X:.+]] = qfuse.dequantize
// CHECK-NEXT:    %[[S:.+]] = qfuse.sigmoid %[[X]]
// CHECK-NEXT:    %[[CODES:.+]] = qfuse.quantize %[[S]] {{.*}}<u8:f32, 0.00392{{[0-9]*}}>
// CHECK-NEXT:    %[[GATE:.+]] = qfuse.dequantize %[[CODES]]
// CHECK-NEXT:    qfuse.mul %[[X]], %[[GATE]]
// TRT-LABEL:   func @silu(
// TRT:           qfuse.silu
func.func @silu(%x: !q) -> !q {
  %0 = qfuse.dequantize %x : !q to !f
  %1 = qfuse.silu %0 : !f
  %2 = qfuse.quantize %1 : !f to !q
  return %2 : !q
}

// CHECK-LABEL: func @silu_of_floats(
// CHECK-NEXT:    qfuse.silu
func.func @silu_of_floats(%x: !f) -> !q {
  %0 = qfuse.silu %x : !f
  %1 = qfuse.quantize %0 : !f to !q
  return %1 : !q
}

// CHECK-LABEL: func @relu(
// CHECK-NEXT:    qfuse.quantize %arg0 {{.*}}<u8:f32, 5.000000e-01>
// TRT-LABEL:   func @relu(
// TRT-NEXT:      qfuse.clamp %arg0
func.func @relu(%x: !f) -> !f {
  %0 = qfuse.clamp %x min 0.0 : !f
  %1 = qfuse.quantize %0 : !f to !q
  %2 = qfuse.dequantize %1 : !q to !f
  return %2 : !f
}

// CHECK-LABEL: func @relu6(
// CHECK-NEXT:    qfuse.quantize %arg0 {{.*}}<u8:f32, 0.02352{{[0-9]*}}>
func.func @relu6(%x: !f) -> !f {
  %0 = qfuse.clamp %x min 0.0 max 6.0 : !f
  %1 = qfuse.quantize %0 : !f to !q
  %2 = qfuse.dequantize %1 : !q to !f
  return %2 : !f
}

// The grid of a model's output is fixed.
// CHECK-LABEL: func @relu_before_an_output(
// CHECK-NEXT:    %[[CODES:.+]] = qfuse.quantize %arg0 {{.*}}5.000000e-01:128>
// CHECK-NEXT:    qfuse.clamp %[[CODES]] min 0.0
func.func @relu_before_an_output(%x: !f) -> !q {
  %0 = qfuse.clamp %x min 0.0 : !f
  %1 = qfuse.quantize %0 : !f to !q
  return %1 : !q
}

// CHECK-LABEL: func @relu_beside_signed_values(
// CHECK-NEXT:    %[[CODES:.+]] = qfuse.quantize %arg0 {{.*}}5.000000e-01:128>
// CHECK-NEXT:    qfuse.clamp %[[CODES]] min 0.0
func.func @relu_beside_signed_values(%x: !f, %y: !f) -> tensor<4x2xf32> {
  %0 = qfuse.clamp %x min 0.0 : !f
  %1 = qfuse.quantize %0 : !f to !q
  %2 = qfuse.quantize %y : !f to !q
  %3 = qfuse.concat %1, %2 axis 0 : (!q, !q) -> tensor<4x2x!quant.uniform<u8:f32, 0.5:128>>
  %4 = qfuse.dequantize %3 : tensor<4x2x!quant.uniform<u8:f32, 0.5:128>> to tensor<4x2xf32>
  return %4 : tensor<4x2xf32>
}

// CHECK-LABEL: func @relu_has_another_reader(
// CHECK-NEXT:    %[[Y:.+]] = qfuse.clamp %arg0
// CHECK-NEXT:    qfuse.quantize %[[Y]]
func.func @relu_has_another_reader(%x: !f) -> (!f, !relu) {
  %0 = qfuse.clamp %x min 0.0 : !f
  %1 = qfuse.quantize %0 : !f to !relu
  return %0, %1 : !f, !relu
}
