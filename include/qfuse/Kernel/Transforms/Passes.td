// The passes on kernels that every back end gains from. None changes a value.

#ifndef QFUSE_KERNEL_TRANSFORMS_PASSES_TD
#define QFUSE_KERNEL_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def FoldConstantsPass : Pass<"qkernel-fold-constants"> {
  let summary = "Compute at compile time what depends on constants alone";
  let description = [{
    Runs maps, generic kernels and moves whose operands are constants. A result that
    is larger than its operands is stored only up to 2^20 elements, and a kernel is
    run for at most 2^30 scalar ops.
  }];
  let dependentDialects = ["::qfuse::kernel::QKernelDialect"];
}

def FoldSlicesPass : Pass<"qkernel-fold-slices"> {
  let summary = "Convolve an image instead of a concat of its slices";
  let description = [{
    Where an integer convolution reads a concat of strided slices that make up one
    image, as YOLO's Focus layer does, this pass has the convolution read the image
    itself with a wider filter.
  }];
  let dependentDialects = ["::qfuse::kernel::QKernelDialect"];
}

def HoistMapsPass : Pass<"qkernel-hoist-maps"> {
  let summary = "Move maps above the views between them and a kernel";
  let description = [{
    A map that reads a reshape or transpose of a kernel's result moves above that
    view, and joins the kernel. Maps that each read one part of a split, or of slices
    that amount to one, move above it as one map if they differ only in their constants.
    That is how attention's projections come to quantize their own heads.
  }];
  let dependentDialects = ["::qfuse::kernel::QKernelDialect"];
}

def MergeMapsPass : Pass<"qkernel-merge-maps"> {
  let summary = "Join each map to a kernel that it reads";
  let description = [{
    The map becomes part of that kernel's epilogue, if their shapes are equal, the
    order of the ops allows it, and the epilogue stays small enough for a thread's
    registers. A map that only a generic kernel reads is computed there.
  }];
  let dependentDialects = ["::qfuse::kernel::QKernelDialect"];
}

def NestConcatsPass : Pass<"qkernel-nest-concats"> {
  let summary = "Let a concat start with an earlier one";
  let description = [{
    Where a concat starts with all inputs of an earlier one, as in a DenseNet, this
    pass replaces those inputs by the earlier result. The two concats can then share their memory.
  }];
  let dependentDialects = ["::qfuse::kernel::QKernelDialect"];
}

def SplitVolumesPass : Pass<"qkernel-split-volumes"> {
  let summary = "Rewrite windows of three axes for a back end that has two";
  let description = [{
    A convolution becomes a gather of planes and a convolution of two axes. A pool
    becomes a generic kernel.
  }];
  let dependentDialects = ["::qfuse::kernel::QKernelDialect"];
}

#endif // QFUSE_KERNEL_TRANSFORMS_PASSES_TD
