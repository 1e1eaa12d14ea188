// RUN: qfuse-opt %s --qfuse-propagate-qdq | FileCheck %s
// RUN: qfuse-opt %s --qfuse-optimize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:3>
!u = !quant.uniform<u8:f32, 0.5:200>
!axis = !quant.uniform<i8:f32:0, {0.5, 0.25}>

// CHECK-LABEL: func @hoist
// CHECK:      qfuse.quantize %arg0
// CHECK-NEXT: quant.scast
// CHECK-NEXT: tensor.collapse_shape {{.*}} tensor<2x3x2xi8> into tensor<6x2xi8>
// CHECK:      linalg.transpose ins({{.*}}xi8>) outs({{.*}}xi8>) permutation = [1, 0]
// CHECK:      tosa.reverse {{.*}} -> tensor<2x6xi8>
// CHECK-NEXT: quant.scast
// CHECK-NEXT: return
func.func @hoist(%x: tensor<2x3x2xf32>) -> tensor<2x6x!q> {
  %0 = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x3x2xf32> into tensor<6x2xf32>
  %empty = tensor.empty() : tensor<2x6xf32>
  %1 = linalg.transpose ins(%0 : tensor<6x2xf32>) outs(%empty : tensor<2x6xf32>) permutation = [1, 0]
  %2 = tosa.reverse %1 {axis = 0 : i32} : (tensor<2x6xf32>) -> tensor<2x6xf32>
  %3 = qfuse.quantize %2 : tensor<2x6xf32> to tensor<2x6x!q>
  return %3 : tensor<2x6x!q>
}

// Zero is the code 200, which is -56 as a signless integer.
// CHECK-LABEL: func @sink
// CHECK:      tensor.extract_slice {{.*}} to tensor<4xi8>
// CHECK:      %[[ZERO:.*]] = arith.constant -56 : i8
// CHECK:      tensor.yield %[[ZERO]]
// CHECK:      tensor.concat {{.*}} -> tensor<14xi8>
// CHECK:      linalg.broadcast {{.*}} tensor<2x14xi8>
// CHECK:      qfuse.dequantize
// CHECK-NEXT: return
func.func @sink(%codes: tensor<8x!u>) -> tensor<2x14xf32> {
  %x = qfuse.dequantize %codes : tensor<8x!u> to tensor<8xf32>
  %0 = tensor.extract_slice %x[0] [4] [2] : tensor<8xf32> to tensor<4xf32>
  %zero = arith.constant 0.0 : f32
  %1 = tensor.pad %0 low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<4xf32> to tensor<6xf32>
  %2 = tensor.concat dim(0) %1, %x : (tensor<6xf32>, tensor<8xf32>) -> tensor<14xf32>
  %empty = tensor.empty() : tensor<2x14xf32>
  %3 = linalg.broadcast ins(%2 : tensor<14xf32>) outs(%empty : tensor<2x14xf32>) dimensions = [0]
  return %3 : tensor<2x14xf32>
}

// The second pool starts from 0, and so is a Relu too.
// CHECK-LABEL: func @pools
// CHECK:      tosa.max_pool2d {{.*}} -> tensor<1x2x2x1xi8>
// CHECK:      arith.constant -128 : i8
// CHECK:      linalg.pooling_nhwc_max {{.*}} -> tensor<1x1x1x1xi8>
// CHECK:      linalg.pooling_nhwc_max {{.*}} -> tensor<1x1x1x1xf32>
func.func @pools(%codes: tensor<1x4x4x1x!q>) -> (tensor<1x1x1x1xf32>, tensor<1x1x1x1xf32>) {
  %x = qfuse.dequantize %codes : tensor<1x4x4x1x!q> to tensor<1x4x4x1xf32>
  %0 = tosa.max_pool2d %x {kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>}
      : (tensor<1x4x4x1xf32>) -> tensor<1x2x2x1xf32>
  %window = tensor.empty() : tensor<2x2xf32>
  %empty = tensor.empty() : tensor<1x1x1x1xf32>
  %lowest = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  %a = linalg.fill ins(%lowest : f32) outs(%empty : tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32>
  %b = linalg.fill ins(%zero : f32) outs(%empty : tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32>
  %1 = linalg.pooling_nhwc_max ins(%0, %window : tensor<1x2x2x1xf32>, tensor<2x2xf32>)
      outs(%a : tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32>
  %2 = linalg.pooling_nhwc_max ins(%0, %window : tensor<1x2x2x1xf32>, tensor<2x2xf32>)
      outs(%b : tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32>
  return %1, %2 : tensor<1x1x1x1xf32>, tensor<1x1x1x1xf32>
}

// CHECK-LABEL: func @unsigned_pool
// CHECK-NOT:  quant.scast
func.func @unsigned_pool(%codes: tensor<1x4x4x1x!u>) -> tensor<1x2x2x1xf32> {
  %x = qfuse.dequantize %codes : tensor<1x4x4x1x!u> to tensor<1x4x4x1xf32>
  %0 = tosa.max_pool2d %x {kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>}
      : (tensor<1x4x4x1xf32>) -> tensor<1x2x2x1xf32>
  return %0 : tensor<1x2x2x1xf32>
}

// CHECK-LABEL: func @per_axis
// CHECK-NOT:  quant.scast
func.func @per_axis(%codes: tensor<2x!axis>) -> tensor<2xf32> {
  %x = qfuse.dequantize %codes : tensor<2x!axis> to tensor<2xf32>
  %0 = tosa.reverse %x {axis = 0 : i32} : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: func @fill_off_the_grid
// CHECK-NOT:  quant.scast
func.func @fill_off_the_grid(%codes: tensor<4x!q>) -> tensor<6xf32> {
  %x = qfuse.dequantize %codes : tensor<4x!q> to tensor<4xf32>
  %fill = arith.constant 0.3 : f32
  %0 = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<4xf32> to tensor<6xf32>
  return %0 : tensor<6xf32>
}

// CHECK-LABEL: func @two_grids
// CHECK-NOT:  quant.scast
func.func @two_grids(%a: tensor<4x!q>, %b: tensor<4x!u>) -> tensor<8xf32> {
  %x = qfuse.dequantize %a : tensor<4x!q> to tensor<4xf32>
  %y = qfuse.dequantize %b : tensor<4x!u> to tensor<4xf32>
  %0 = tensor.concat dim(0) %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: func @float_reader
// CHECK-NOT:  quant.scast
func.func @float_reader(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4x!q>) {
  %0 = tosa.reverse %x {axis = 0 : i32} : (tensor<4xf32>) -> tensor<4xf32>
  %1 = qfuse.quantize %0 : tensor<4xf32> to tensor<4x!q>
  return %0, %1 : tensor<4xf32>, tensor<4x!q>
}
