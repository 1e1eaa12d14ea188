// RUN: qfuse-opt %s --qfuse-convert-grids=target=onnxruntime | FileCheck %s --check-prefixes=CHECK,ORT,VNNI
// RUN: qfuse-opt %s --qfuse-convert-grids=target=onnxruntime-no-vnni | FileCheck %s --check-prefixes=CHECK,ORT,AVX2
// RUN: qfuse-opt %s --qfuse-convert-grids=target=tensorrt | FileCheck %s --check-prefixes=CHECK,TRT
// RUN: qfuse-opt %s --qfuse-convert-grids="target=tensorrt exact" | FileCheck %s --check-prefixes=CHECK,EXACT

// The generic target keeps the file's types.
// RUN: qfuse-opt %s -o %t
// RUN: qfuse-opt %s --qfuse-convert-grids | diff %t -

!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>
!shifted = tensor<2x2x!quant.uniform<u8:f32, 0.5:128>>
!relu = tensor<2x2x!quant.uniform<u8:f32, 1.27>>
!wide = tensor<2x2x!quant.uniform<i16:f32, 0.5>>
!columns = tensor<2x2x!quant.uniform<i8:f32:1, {0.5, 0.25}>>
!rows = tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>

// CHECK-LABEL: func @signed(
// ORT-NEXT:      qfuse.quantize {{.*}}<u8:f32, 5.000000e-01:128>
// ORT-NEXT:      qfuse.transpose {{.*}}<u8:f32, 5.000000e-01:128>
// TRT-NEXT:      qfuse.quantize {{.*}}<i8:f32, 5.000000e-01>
func.func @signed(%x: !f) -> !f {
  %0 = qfuse.quantize %x : !f to !q
  %1 = qfuse.transpose %0 permutation [1, 0] : !q to !q
  %2 = qfuse.dequantize %1 : !q to !f
  return %2 : !f
}

// CHECK-LABEL: func @unsigned(
// TRT-NEXT:      qfuse.quantize {{.*}}<i8:f32, 5.000000e-01>
// EXACT-NEXT:    qfuse.quantize {{.*}}<i8:f32, 5.000000e-01>
func.func @unsigned(%x: !f) -> !f {
  %0 = qfuse.quantize %x : !f to !shifted
  %1 = qfuse.dequantize %0 : !shifted to !f
  return %1 : !f
}

// A symmetric grid no longer does the work of a Relu.
// CHECK-LABEL: func @asymmetric(
// ORT-NEXT:      qfuse.quantize %arg0 {{.*}}<u8:f32, 1.2{{[0-9e+]+}}>
// TRT-NEXT:      %[[X:.+]] = qfuse.clamp %arg0 min 0.0
// TRT-NEXT:      qfuse.quantize %[[X]] {{.*}}<i8:f32, 2.5{{[0-9e+]+}}>
// EXACT-NEXT:    qfuse.quantize %arg0 {{.*}}<u8:f32
func.func @asymmetric(%x: !f) -> !f {
  %0 = qfuse.quantize %x : !f to !relu
  %1 = qfuse.dequantize %0 : !relu to !f
  return %1 : !f
}

// CHECK-LABEL: func @per_channel_activation(
// ORT-NEXT:      qfuse.quantize {{.*}}<u8:f32, 5.000000e-01:128>
// TRT-NEXT:      qfuse.quantize {{.*}}<i8:f32, 0.5039{{[0-9]*}}>
// EXACT-NEXT:    qfuse.quantize {{.*}}<i8:f32:1,
func.func @per_channel_activation(%x: !f) -> !f {
  %0 = qfuse.quantize %x : !f to !columns
  %1 = qfuse.dequantize %0 : !columns to !f
  return %1 : !f
}

// CHECK-LABEL: func @codes_are_an_output(
// CHECK-NEXT:    qfuse.quantize {{.*}}<i8:f32, 5.000000e-01>
func.func @codes_are_an_output(%x: !f) -> !q {
  %0 = qfuse.quantize %x : !f to !q
  return %0 : !q
}

// CHECK-LABEL: func @sixteen_bits(
// CHECK-NEXT:    qfuse.quantize {{.*}}<i16:f32, 5.000000e-01>
func.func @sixteen_bits(%x: !f) -> !f {
  %0 = qfuse.quantize %x : !f to !wide
  %1 = qfuse.dequantize %0 : !wide to !f
  return %1 : !f
}

// CHECK-LABEL: func @unsigned_weight(
// VNNI-NEXT:     qfuse.constant dense<{{\[\[}}-60, 0], [1, 60]]> {{.*}}<i8:f32, 5.000000e-01>
// TRT-NEXT:      qfuse.constant dense<{{\[\[}}-60, 0], [1, 60]]> {{.*}}<i8:f32, 5.000000e-01>
func.func @unsigned_weight(%x: !f) -> !f {
  %0 = qfuse.constant dense<[[68, 128], [129, 188]]> : tensor<2x2xui8> as !shifted
  %1 = qfuse.dequantize %0 : !shifted to !f
  %2 = qfuse.matmul %x, %1 : (!f, !f) -> !f
  return %2 : !f
}

// CHECK-LABEL: func @full_range_weight(
// VNNI-NEXT:     qfuse.constant dense<{{\[\[}}127, 0], [2, -127]]>
// AVX2-NEXT:     qfuse.constant dense<{{\[\[}}64, 0], [1, -64]]>
func.func @full_range_weight(%x: !f) -> !f {
  %0 = qfuse.constant dense<[[127, 0], [2, -127]]> : tensor<2x2xi8> as !columns
  %1 = qfuse.dequantize %0 : !columns to !f
  %2 = qfuse.matmul %x, %1 : (!f, !f) -> !f
  return %2 : !f
}

// CHECK-LABEL: func @scales_along_the_sum(
// ORT-NEXT:      qfuse.constant {{.*}}<i8:f32:1,
// TRT-NEXT:      qfuse.constant {{.*}}<i8:f32:1,
// EXACT-NEXT:    qfuse.constant {{.*}}<i8:f32:0,
func.func @scales_along_the_sum(%x: !f) -> !f {
  %0 = qfuse.constant dense<[[127, 0], [2, -127]]> : tensor<2x2xi8> as !rows
  %1 = qfuse.dequantize %0 : !rows to !f
  %2 = qfuse.matmul %x, %1 : (!f, !f) -> !f
  return %2 : !f
}

// CHECK-LABEL: func @constant_addend(
// ORT-NEXT:      qfuse.constant dense<129> {{.*}}<u8:f32, 5.000000e-01:128>
// TRT-NEXT:      qfuse.constant dense<1> {{.*}}<i8:f32, 5.000000e-01>
func.func @constant_addend(%x: !f) -> !f {
  %0 = qfuse.constant dense<1> : tensor<2x2xi8> as !q
  %1 = qfuse.dequantize %0 : !q to !f
  %2 = qfuse.add %x, %1 : (!f, !f) -> !f
  return %2 : !f
}

// A symmetric target takes no zero point, not even in a table.
// CHECK-LABEL: func @asymmetric_table(
// ORT-NEXT:      qfuse.constant {{.*}}<u8:f32, 1.2{{[0-9e+]+}}>
// TRT-NEXT:      qfuse.constant dense<{{\[}}[0, 127], [50, 100]]> {{.*}}<i8:f32, 2.5{{[0-9e+]+}}>
// EXACT-NEXT:    qfuse.constant {{.*}}<u8:f32, 1.2{{[0-9e+]+}}>
func.func @asymmetric_table() -> !f {
  %0 = qfuse.constant dense<[[0, 255], [100, 200]]> : tensor<2x2xui8> as !relu
  %1 = qfuse.dequantize %0 : !relu to !f
  %2 = qfuse.transpose %1 permutation [1, 0] : !f to !f
  return %2 : !f
}
