// The lookup gathers codes and scales, so only the rows that it picks become floats.
// RUN: %before | qfuse-opt --qfuse-quantize-tables | %has_excerpt

//--- types.mlir
!table = tensor<4096x16xf32>
!row = tensor<1x16xf32>

//--- before.mlir
func.func @main(%ids: tensor<1xi64>, %w: tensor<16x16xf32>) -> !row {
  %table = qfuse.constant dense<254.0> : !table
  %row = qfuse.pick "Gather"(%table, %ids) data [0] axes [-1, 1] : (!table, tensor<1xi64>) -> !row
  %y = qfuse.matmul %row, %w : (!row, tensor<16x16xf32>) -> !row
  return %y : !row
}

//--- excerpt.txt
%0 = qfuse.constant ... : tensor<4096x16xi8>
%1 = qfuse.constant ... : tensor<4096x1xf32>
%2 = qfuse.opaque "Gather"(%0, %arg0) ... -> tensor<1x16xi8>
%3 = qfuse.math cast %2 ... -> tensor<1x16xf32>
%4 = qfuse.opaque "Gather"(%1, %arg0) ... -> tensor<1x1xf32>
%5 = qfuse.mul %3, %4 ...
%6 = qfuse.matmul %5, %arg1 ...
