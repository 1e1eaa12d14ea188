// The conversion to upstream dialects.

#ifndef QFUSE_CONVERSION_LINALG_PASSES_TD
#define QFUSE_CONVERSION_LINALG_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertToLinalgPass : Pass<"convert-qfuse-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lower to linalg on tensors";
  let description = [{
    Lowers the ops of `qfuse` to integer kernels, and those to `linalg`, `tensor`,
    `arith` and `math` ops. Ops of other dialects stay, in any block or region, and
    get their codes through a `quant.scast`. The first extent of a tensor may be
    dynamic.

    Convolutions, products and pools become named ops on `i8` with the channels
    last, which other compilers turn into dot-product instructions. Transposed
    convolutions, and weights that do not fit int8 once their zero point is
    subtracted, become generic ops on `i32`.

    In signatures, codes become signless integers. The ledger is dropped. The
    results have the bits of the CUDA kernels, but for NaNs, transcendental
    functions and sums of floats.
  }];
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect",
    "::qfuse::kernel::QKernelDialect",
  ];
}

#endif // QFUSE_CONVERSION_LINALG_PASSES_TD
