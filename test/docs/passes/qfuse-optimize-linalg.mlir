// The pipeline finds the quantizers that a front end has spelled in arithmetic. The float product
// between them becomes one on `i8`.
// RUN: %before | qfuse-opt --qfuse-optimize-linalg | %has_excerpt

//--- types.mlir
!f = tensor<2x2xf32>
!i8 = tensor<2x2xi8>

//--- before.mlir
func.func @main(%xq: !i8) -> !f {
  %wq = arith.constant dense<[[1, 2], [3, 4]]> : !i8
  %empty = tensor.empty() : !f
  %x = linalg.map ins(%xq : !i8) outs(%empty : !f) (%code: i8, %out: f32) {
    %scale = arith.constant 0.5 : f32
    %steps = arith.sitofp %code : i8 to f32
    %real = arith.mulf %steps, %scale : f32
    linalg.yield %real : f32
  }
  %w = linalg.map ins(%wq : !i8) outs(%empty : !f) (%code: i8, %out: f32) {
    %scale = arith.constant 0.25 : f32
    %steps = arith.sitofp %code : i8 to f32
    %real = arith.mulf %steps, %scale : f32
    linalg.yield %real : f32
  }
  %zeros = arith.constant dense<0.0> : !f
  %y = linalg.matmul ins(%x, %w : !f, !f) outs(%zeros : !f) -> !f
  return %y : !f
}

//--- excerpt.txt
... = linalg.matmul ins(... : tensor<2x2xi8>, tensor<2x2xi8>) ... -> tensor<2x2xi32>
... = linalg.generic ...
  ... = arith.sitofp ... : i32 to f32
  ... = math.fma ... : f32
