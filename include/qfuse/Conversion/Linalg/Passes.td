// The conversion to upstream dialects.

#ifndef QFUSE_CONVERSION_LINALG_PASSES_TD
#define QFUSE_CONVERSION_LINALG_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertToLinalgPass : Pass<"convert-qfuse-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lower to linalg on tensors";
  let description = [{
    Lowers each function to integer kernels, and those to `linalg`, `tensor`,
    `arith` and `math` ops. Codes become signless integers of their storage, in
    signatures too, and the ledger is dropped. The results have the bits of the
    CUDA kernels, but for transcendental functions and sums of floats.
  }];
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect",
    "::qfuse::kernel::QKernelDialect",
  ];
}

#endif // QFUSE_CONVERSION_LINALG_PASSES_TD
