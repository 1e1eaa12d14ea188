// Ops on small constants fold, but never through a quantizer.
// RUN: qfuse-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: func @arithmetic
// CHECK-NEXT:    qfuse.constant dense<{{\[\[}}3.000000e+00, 4.000000e+00], [5.000000e+00, 6.000000e+00]]>
// CHECK-NEXT:    return
func.func @arithmetic() -> tensor<2x2xf32> {
  %a = arith.constant dense<[[4.0], [16.0]]> : tensor<2x1xf32>
  %b = qfuse.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = qfuse.math sqrt %a : (tensor<2x1xf32>) -> tensor<2x1xf32>
  %1 = qfuse.add %0, %b : (tensor<2x1xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// CHECK-LABEL: func @booleans_and_indices
// CHECK-NEXT:    qfuse.constant dense<[0, 1, 0]> : tensor<3xui8> as tensor<3xi1>
// CHECK-NEXT:    return
func.func @booleans_and_indices() -> tensor<3xi1> {
  %a = qfuse.constant dense<[-1, 5]> : tensor<2xi8>
  %b = qfuse.constant dense<0> : tensor<i8>
  %i = qfuse.constant dense<[-1, 0, 7]> : tensor<3xi64>
  %0 = qfuse.math less %a, %b : (tensor<2xi8>, tensor<i8>) -> tensor<2xi1>
  %1 = qfuse.gather %0[%i] : (tensor<2xi1>, tensor<3xi64>) -> tensor<3xi1>
  return %1 : tensor<3xi1>
}

// CHECK-LABEL: func @one_term
// CHECK-NEXT:    return %arg0
func.func @one_term(%x: tensor<4x1xf32>) -> tensor<4x1xf32> {
  %0 = qfuse.reduce mean %x axes [1] : tensor<4x1xf32> to tensor<4x1xf32>
  %1 = qfuse.cumsum %0 axis 1 : tensor<4x1xf32>
  return %1 : tensor<4x1xf32>
}

// CHECK-LABEL: func @keeps_a_quantized_weight
// CHECK:         qfuse.dequantize
// CHECK-NEXT:    qfuse.mul
func.func @keeps_a_quantized_weight() -> tensor<2xf32> {
  %c = qfuse.constant dense<[1, 2]> : tensor<2xi8> as tensor<2x!quant.uniform<i8:f32, 0.5>>
  %w = qfuse.dequantize %c : tensor<2x!quant.uniform<i8:f32, 0.5>> to tensor<2xf32>
  %0 = qfuse.mul %w, %w : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// A narrower type in between loses bits.
// CHECK-LABEL: func @casts
// CHECK-NEXT:    qfuse.math cast %arg0 {{.*}} -> tensor<2xi8>
// CHECK-NEXT:    %[[CUT:.+]] = qfuse.math cast
// CHECK-NEXT:    return %arg0, %[[CUT]]
func.func @casts(%x: tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>) {
  %0 = qfuse.math cast %x : (tensor<2xi32>) -> tensor<2xi64>
  %1 = qfuse.math cast %0 : (tensor<2xi64>) -> tensor<2xi32>
  %2 = qfuse.math cast %x : (tensor<2xi32>) -> tensor<2xi8>
  %3 = qfuse.math cast %2 : (tensor<2xi8>) -> tensor<2xi32>
  return %1, %3 : tensor<2xi32>, tensor<2xi32>
}
