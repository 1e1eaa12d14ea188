// The supergroup's product becomes a named op on `i8`, and its epilogue a generic op. A layer
// outside a supergroup would stay in float.
// RUN: %before | qfuse-opt --convert-qfuse-to-linalg | %has_excerpt

//--- types.mlir
!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>

//--- before.mlir
func.func @main(%xq: !q, %wq: !q) -> !f {
  %y = qfuse.supergroup(%a = %xq : !q, %b = %wq : !q) -> !f {
    %x = dequantize %a : !q to !f
    %w = dequantize %b : !q to !f
    %product = matmul %x, %w : (!f, !f) -> !f
    yield %product : !f
  }
  return %y : !f
}

//--- excerpt.txt
func.func @main(%arg0: tensor<2x2xi8>, %arg1: tensor<2x2xi8>) -> tensor<2x2xf32> {
  ... = linalg.matmul ins(%arg0, %arg1 : tensor<2x2xi8>, tensor<2x2xi8>) ... -> tensor<2x2xi32>
  ... = linalg.generic ...
    ... = arith.sitofp ... : i32 to f32
    ... = math.fma ... : f32
