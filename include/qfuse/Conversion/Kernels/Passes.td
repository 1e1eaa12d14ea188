// The lowering to integer kernels.

#ifndef QFUSE_CONVERSION_KERNELS_PASSES_TD
#define QFUSE_CONVERSION_KERNELS_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertToKernelsPass : Pass<"convert-qfuse-to-kernels", "::mlir::ModuleOp"> {
  let summary = "Turn supergroups into integer kernels";
  let description = [{
    The pass has three steps:

    1. It raises the nodes that import left `opaque` to ops of the dialect, widens
       `f16` arithmetic to `f32`, and folds what depends on constants alone.
    2. It replaces each supergroup, and each arithmetic op outside one, by one op of
       the `qkernel` dialect. Such an op is a sum with an `f32` epilogue, whose order
       of operations every back end keeps.
    3. It folds constants and slices, hoists and merges maps, and nests concats, as the
       `qkernel` passes of those names do.

    Constants, ops that only move data and ops of other dialects stay.

    The pass fails on a dynamic extent other than the first, on `f64` and `bf16`, on grids
    of other than 8 bits, and on nodes whose meaning is unknown. One error lists all such
    nodes. The pass also fails on a sum that could overflow.
  }];
  let dependentDialects = ["::qfuse::kernel::QKernelDialect"];
}

#endif // QFUSE_CONVERSION_KERNELS_PASSES_TD
