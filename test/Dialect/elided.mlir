// An elided constant parses, and the passes refuse it.
// RUN: qfuse-opt %s | FileCheck %s
// RUN: not qfuse-opt %s --qfuse-optimize 2>&1 | FileCheck %s --check-prefix=PASS
// RUN: not qfuse-opt %s --convert-qfuse-to-linalg 2>&1 | FileCheck %s --check-prefix=PASS

// CHECK: dense_resource<__elided__>
// PASS: error: the data of this constant was elided
func.func @f() -> tensor<64x64xf32> {
 %w = qfuse.constant dense_resource<__elided__> : tensor<64x64xf32>
 return %w : tensor<64x64xf32>
}
