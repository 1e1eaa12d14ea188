// The lowering to integer kernels.

#ifndef QFUSE_CONVERSION_KERNELS_PASSES_TD
#define QFUSE_CONVERSION_KERNELS_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertToKernelsPass : Pass<"convert-qfuse-to-kernels", "::mlir::ModuleOp"> {
  let summary = "Turn supergroups into integer kernels";
  let description = [{
    Replaces each supergroup, and each arithmetic op outside one, by one op of
    the `qkernel` dialect: a sum, and an `f32` epilogue whose order of operations
    every back end keeps. Then it merges each `map` into a neighbouring kernel of
    the same shape where it can. Constants and ops that only move data stay,
    except slices that a convolution can take from the image itself.

    Fails, naming the node, on dynamic shapes, on tensors other than `f32` and
    8-bit integers, on nodes whose meaning is unknown, and on sums that could
    overflow.
  }];
  let dependentDialects = ["::qfuse::kernel::QKernelDialect"];
}

#endif // QFUSE_CONVERSION_KERNELS_PASSES_TD
