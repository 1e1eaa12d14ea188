// RUN: qfuse-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @short_last_block(
// CHECK:         qfuse.dequantize_blocks %arg0, %arg1, %arg2 axis 0 block_size 4
func.func @short_last_block(%codes: tensor<6x2xi4>, %scales: tensor<2x2xf32>,
                            %zeros: tensor<2x2xi4>) -> tensor<6x2xf32> {
  %0 = qfuse.dequantize_blocks %codes, %scales, %zeros axis 0 block_size 4
      : (tensor<6x2xi4>, tensor<2x2xf32>, tensor<2x2xi4>) -> tensor<6x2xf32>
  return %0 : tensor<6x2xf32>
}

// -----

// CHECK-LABEL: func @float8_pair(
// CHECK:         qfuse.quantize_float8 %arg0, %arg1 axis 1
// CHECK:         qfuse.dequantize_float8 %0, %arg1 axis 1
func.func @float8_pair(%x: tensor<?x2xf16>, %scale: tensor<2xf16>) -> tensor<?x2xf16> {
  %0 = qfuse.quantize_float8 %x, %scale axis 1
      : (tensor<?x2xf16>, tensor<2xf16>) -> tensor<?x2xf8E5M2>
  %1 = qfuse.dequantize_float8 %0, %scale axis 1
      : (tensor<?x2xf8E5M2>, tensor<2xf16>) -> tensor<?x2xf16>
  return %1 : tensor<?x2xf16>
}

// -----

func.func @blocks_c1(%codes: tensor<6xi4>, %scales: tensor<2xf32>) {
  // expected-error @below {{(C1) has no axis 1}}
  %0 = qfuse.dequantize_blocks %codes, %scales axis 1 block_size 4
      : (tensor<6xi4>, tensor<2xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @blocks_c2(%codes: tensor<6xi4>, %scales: tensor<1xf32>) {
  // expected-error @below {{(C2) needs scales of the shape [2]}}
  %0 = qfuse.dequantize_blocks %codes, %scales axis 0 block_size 4
      : (tensor<6xi4>, tensor<1xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @blocks_c3(%codes: tensor<6xi4>, %scales: tensor<2xf32>, %zeros: tensor<2xui4>) {
  // expected-error @below {{(C3) needs zero points of type 'tensor<2xi4>'}}
  %0 = qfuse.dequantize_blocks %codes, %scales, %zeros axis 0 block_size 4
      : (tensor<6xi4>, tensor<2xf32>, tensor<2xui4>) -> tensor<6xf32>
  return
}

// -----

func.func @float8_c1(%x: tensor<6xf32>, %scale: tensor<f32>) {
  // expected-error @below {{(C1) cannot change the shape}}
  %0 = qfuse.quantize_float8 %x, %scale : (tensor<6xf32>, tensor<f32>) -> tensor<5xf8E4M3FN>
  return
}

// -----

func.func @float8_c2(%x: tensor<6xf8E4M3FN>, %scale: tensor<6xf32>) {
  // expected-error @below {{(C2) needs one scale, or one for each index of its axis}}
  %0 = qfuse.dequantize_float8 %x, %scale : (tensor<6xf8E4M3FN>, tensor<6xf32>) -> tensor<6xf32>
  return
}
