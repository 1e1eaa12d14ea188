// The order of operations that docs/kernels.md specifies.
// RUN: qfuse-opt %s --convert-qfuse-to-kernels --verify-roundtrip | qfuse-opt | FileCheck %s

!x = tensor<1x1x2x2x!quant.uniform<u8:f32, 0.5:10>>
!w = tensor<2x1x1x1x!quant.uniform<i8:f32:0, {0.25, 0.5}>>
!real = tensor<1x2x2x2xf32>
!y = tensor<1x2x2x2x!quant.uniform<i8:f32, 0.125:-8>>

// CHECK-LABEL: func @folds_lone_quantize_into_factors(
// CHECK:         %[[W:.+]] = qfuse.constant {{.+}} : tensor<2x1x1x1xi8>
// CHECK-NEXT:    %[[FACTORS:.+]] = qfuse.constant dense<{{\[+}}1.000000e+00]], {{\[+}}2.000000e+00]]]>
// CHECK-NEXT:    qkernel.conv %arg0, %[[W]] window <[1, 1]> groups 1 with %[[FACTORS]] :
// CHECK-NEXT:    ^bb0(%[[SUM:.+]]: i32, %[[FACTOR:.+]]: f32):
// CHECK-NEXT:      %[[BIAS:.+]] = arith.constant 8.0
// CHECK-NEXT:      %[[REAL:.+]] = arith.sitofp %[[SUM]]
// CHECK-NEXT:      %[[STEPS:.+]] = math.fma %[[REAL]], %[[FACTOR]], %[[BIAS]]
// CHECK-NEXT:      %[[ZERO:.+]] = arith.constant -8
// CHECK-NEXT:      qkernel.round %[[STEPS]] + %[[ZERO]] min -8 max 40
func.func @folds_lone_quantize_into_factors(%in: !x) -> !y {
  %weight = qfuse.constant dense<[[[[3]]], [[[-7]]]]> : tensor<2x1x1x1xi8> as !w
  %bias = qfuse.constant dense<1.0> : tensor<2xf32>
  %y = qfuse.supergroup(%x = %in : !x, %w = %weight : !w, %b = %bias : tensor<2xf32>) -> !y {
    %0 = dequantize %x : !x to tensor<1x1x2x2xf32>
    %1 = dequantize %w : !w to tensor<2x1x1x1xf32>
    %2 = conv %0, %1, %b window <[1, 1]> : (tensor<1x1x2x2xf32>, tensor<2x1x1x1xf32>, tensor<2xf32>) -> !real
    %3 = clamp %2 min 0.0 max 6.0 : !real
    %4 = quantize %3 : !real to !y
    yield %4 : !y
  }
  return %y : !y
}

// CHECK-LABEL: func @keeps_the_float_that_has_two_readers(
// CHECK:           %[[REAL:.+]] = math.fma
// CHECK-NEXT:      %[[INVERSE:.+]] = arith.constant 8.0
// CHECK-NEXT:      %[[STEPS:.+]] = arith.mulf %[[REAL]], %[[INVERSE]]
// CHECK:           %[[CODE:.+]] = qkernel.round %[[STEPS]] + %{{.+}} min -128 max 127
// CHECK-NEXT:      qkernel.yield %[[REAL]], %[[CODE]]
func.func @keeps_the_float_that_has_two_readers(%in: !x) -> (!real, !y) {
  %weight = qfuse.constant dense<3> : tensor<2x1x1x1xi8> as !w
  %y:2 = qfuse.supergroup(%x = %in : !x, %w = %weight : !w) -> (!real, !y) {
    %0 = dequantize %x : !x to tensor<1x1x2x2xf32>
    %1 = dequantize %w : !w to tensor<2x1x1x1xf32>
    %2 = conv %0, %1 window <[1, 1]> : (tensor<1x1x2x2xf32>, tensor<2x1x1x1xf32>) -> !real
    %3 = quantize %2 : !real to !y
    yield %2, %3 : !real, !y
  }
  return %y#0, %y#1 : !real, !y
}

// CHECK-LABEL: func @divides_without_an_anchor(
// CHECK-NEXT:    qkernel.map with %arg0
// CHECK:           %[[SCALE:.+]] = arith.constant 1.25{{0*}}e-01
// CHECK-NEXT:      arith.divf %{{.+}}, %[[SCALE]]
func.func @divides_without_an_anchor(%x: !real) -> !y {
  %y = qfuse.quantize %x : !real to !y
  return %y : !y
}

// CHECK-LABEL: func @folds_casts_of_constants(
// CHECK-NEXT:    %[[C:.+]] = qfuse.constant dense<1.000000e+00>
// CHECK-NEXT:    return %[[C]]
func.func @folds_casts_of_constants() -> !real {
  %codes = qfuse.constant dense<0> : tensor<1x2x2x2xi8> as !y
  %y = qfuse.dequantize %codes : !y to !real
  return %y : !real
}

// CHECK-LABEL: func @scales_along_the_sum_need_floats(
// CHECK-NEXT:    %[[X:.+]] = qkernel.map with %arg0
// CHECK:         %[[W:.+]] = qfuse.constant dense<{{\[+}}5.000000e-01, 5.000000e-01], [2.5
// CHECK-NEXT:    qkernel.matmul %[[X]], %[[W]]
!square = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>
!rows = tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
func.func @scales_along_the_sum_need_floats(%in: !q) -> !square {
  %weight = qfuse.constant dense<1> : tensor<2x2xi8> as !rows
  %y = qfuse.supergroup(%x = %in : !q, %w = %weight : !rows) -> !square {
    %0 = dequantize %x : !q to !square
    %1 = dequantize %w : !rows to !square
    %2 = matmul %0, %1 : (!square, !square) -> !square
    yield %2 : !square
  }
  return %y : !square
}

// CHECK-LABEL: func @branches_merge_into_one_map(
// CHECK-NEXT:    %[[Y:.+]]:2 = qkernel.map with %arg0, %arg1 :
// CHECK-NOT:     qkernel.map
// CHECK:         return %[[Y]]#
func.func @branches_merge_into_one_map(%x: !square, %y: !square) -> (!square, !square) {
  %0 = qfuse.sub %x, %y : (!square, !square) -> !square
  %1 = qfuse.mul %0, %y : (!square, !square) -> !square
  %2 = qfuse.add %0, %x : (!square, !square) -> !square
  return %1, %2 : !square, !square
}

// CHECK-LABEL: func @a_broadcast_does_not_merge(
// CHECK-COUNT-2: qkernel.map
func.func @a_broadcast_does_not_merge(%x: tensor<2xf32>, %y: !square) -> !square {
  %0 = qfuse.tanh %x : tensor<2xf32>
  %1 = qfuse.mul %0, %y : (tensor<2xf32>, !square) -> !square
  return %1 : !square
}

// Outside a supergroup, the quantizer's scale stays out of the layer's factor.
// CHECK-LABEL: func @a_lone_layer(
// CHECK:         qkernel.matmul
// CHECK:           %[[REAL:.+]] = math.fma
// CHECK:           arith.divf %[[REAL]]
func.func @a_lone_layer(%x: !square, %y: !square) -> tensor<2x2x!quant.uniform<i8:f32, 0.5>> {
  %0 = qfuse.matmul %x, %y : (!square, !square) -> !square
  %1 = qfuse.quantize %0 : !square to tensor<2x2x!quant.uniform<i8:f32, 0.5>>
  return %1 : tensor<2x2x!quant.uniform<i8:f32, 0.5>>
}
