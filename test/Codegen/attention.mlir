// When two products and the softmax between them become one kernel.
// REQUIRES: cuda
// RUN: qfuse-opt %s --split-input-file --convert-qfuse-to-gpu="pack=false float16=true" | FileCheck %s
// RUN: qfuse-opt %s --split-input-file --convert-qfuse-to-gpu=pack=false | FileCheck %s --check-prefix=FLOAT

// FLOAT-NOT: @attention

!tokens = tensor<2x20x16xf32>
!scores = tensor<2x20x20xf32>

// CHECK-LABEL: func @fused(
// CHECK-NOT:     launch_func @{{matmul|norm}}
// CHECK:         launch_func @attention
// CHECK-NOT:     launch_func
func.func @fused(%q: !tokens, %k: tensor<2x16x20xf32>, %v: !tokens) -> !tokens {
  %0 = qfuse.matmul %q, %k : (!tokens, tensor<2x16x20xf32>) -> !scores
  %1 = qfuse.opaque "Softmax"(%0) {qfuse.norm = #qfuse.norm<softmax from 2 to 2>} : (!scores) -> !scores
  %2 = qfuse.matmul %1, %v : (!scores, !tokens) -> !tokens
  return %2 : !tokens
}

// -----

!tokens = tensor<2x20x16xf32>
!scores = tensor<2x20x20xf32>

// CHECK-LABEL: func @probabilities_are_wanted(
// CHECK:         launch_func @matmul
// CHECK:         launch_func @norm
// CHECK:         launch_func @matmul
func.func @probabilities_are_wanted(%q: !tokens, %k: tensor<2x16x20xf32>, %v: !tokens) -> (!tokens, !scores) {
  %0 = qfuse.matmul %q, %k : (!tokens, tensor<2x16x20xf32>) -> !scores
  %1 = qfuse.opaque "Softmax"(%0) {qfuse.norm = #qfuse.norm<softmax from 2 to 2>} : (!scores) -> !scores
  %2 = qfuse.matmul %1, %v : (!scores, !tokens) -> !tokens
  return %2, %1 : !tokens, !scores
}

// -----

!tokens = tensor<2x20x16xf32>
!scores = tensor<2x20x20xf32>

// CHECK-LABEL: func @softmax_over_the_queries(
// CHECK:         launch_func @matmul
// CHECK:         launch_func @norm
// CHECK:         launch_func @matmul
func.func @softmax_over_the_queries(%q: !tokens, %k: tensor<2x16x20xf32>, %v: !tokens) -> !tokens {
  %0 = qfuse.matmul %q, %k : (!tokens, tensor<2x16x20xf32>) -> !scores
  %1 = qfuse.opaque "Softmax"(%0) {qfuse.norm = #qfuse.norm<softmax from 1 to 1>} : (!scores) -> !scores
  %2 = qfuse.matmul %1, %v : (!scores, !tokens) -> !tokens
  return %2 : !tokens
}
