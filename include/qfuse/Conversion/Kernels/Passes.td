// The lowering to integer kernels.

#ifndef QFUSE_CONVERSION_KERNELS_PASSES_TD
#define QFUSE_CONVERSION_KERNELS_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertToKernelsPass : Pass<"convert-qfuse-to-kernels", "::mlir::ModuleOp"> {
  let summary = "Turn supergroups into integer kernels";
  let description = [{
    Replaces each supergroup, and each arithmetic op outside one, by one op of
    the `qkernel` dialect: a sum, and an `f32` epilogue whose order of operations
    every back end keeps. Then it folds constants and slices, hoists and merges
    maps, and nests concats, as the `qkernel` passes of those names do. Constants,
    ops that only move data and ops of other dialects stay.

    It first raises the nodes that import left `opaque` to ops of the dialect,
    and has `f16` computed in `f32`. What depends on constants alone becomes one.

    Fails on a dynamic extent other than the first, on `f64` and `bf16`, on codes of other than 8 bits
    and on nodes whose meaning is unknown, with one error that lists all such
    nodes. It also fails on a sum that could overflow.
  }];
  let dependentDialects = ["::qfuse::kernel::QKernelDialect"];
}

#endif // QFUSE_CONVERSION_KERNELS_PASSES_TD
