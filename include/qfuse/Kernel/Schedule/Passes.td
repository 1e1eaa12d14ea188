// The passes that schedule kernels on a GPU, in the order in which they run.

#ifndef QFUSE_KERNEL_SCHEDULE_PASSES_TD
#define QFUSE_KERNEL_SCHEDULE_PASSES_TD

include "mlir/Pass/PassBase.td"

class SchedulePass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
                           "::mlir::memref::MemRefDialect",
                           "::qfuse::kernel::QKernelDialect"];
}

def Float16Option : Option<"float16", "float16", "bool", "false",
    "Run layers that are left in float on half-precision tensor cores">;
def Float8Option : Option<"float8", "float8", "bool", "false",
    "Store the operands of FP8 layers as FP8, and not as float16">;
def ArchOption : Option<"arch", "arch", "std::string", [{"sm_80"}],
    "The GPU, by architecture or by name">;

def FuseBlocksPass : SchedulePass<"qkernel-fuse-blocks"> {
  let summary = "Mark each kernel that will be computed inside its only reader";
  let description = [{
    A marked kernel has the attribute `qkernel.inner`, and its result is never stored.
    A network's first layer always computes the map before it. The cost model decides
    for these pairs:

    | The reader | Can compute |
    |---|---|
    | A 1x1 convolution or a product | A map, a norm or another layer |
    | A depthwise convolution | The 1x1 convolution before it |
    | A global pool | A convolution |
    | A max pool | The network's first layer, whose epilogue then moves behind the pool |
  }];
  let options = [
    ArchOption,
    Option<"always", "always", "bool", "false", "Make every possible fusion, whatever its estimated time">,
  ];
}

def AssignLayoutsPass : SchedulePass<"qkernel-assign-layouts"> {
  let summary = "Choose the packed axis of each tensor";
  let description = [{
    Kernels want their channels adjacent. That wish flows backwards from the kernels that
    read a tensor, and forwards from those that write one. Ops and the function get a
    `#qkernel.layout` for each result or argument, in `qkernel.layouts`.
  }];
  let options = [Float16Option, Float8Option];
}

def AssignBuffersPass : SchedulePass<"qkernel-assign-buffers"> {
  let summary = "Turn kernels on tensors into tasks on views of buffers";
  let description = [{
    An op that only moves data becomes a view, or the kernels before it store their results
    in the right places. Where neither works, the pass adds a task that copies. It also
    adds one where a layer cannot read its input's layout.
  }];
  let options = [
    Float16Option,
    Float8Option,
    Option<"trace", "trace", "bool", "false",
           "Also return result J of kernel I, as qkernel.I.J">,
  ];
}

def ChooseTilesPass : SchedulePass<"qkernel-choose-tiles"> {
  let summary = "Give each product its tile, and each task its estimated time";
  let description = "The function keeps the GPU in `qkernel.gpu`, for the later passes.";
  let options = [
    ArchOption,
    ListOption<"tiles", "tile", "std::string",
               "A tile, such as 128x64x64, to use wherever it fits, or PROBLEM=TILE">,
    Option<"survey", "survey", "bool", "false",
           "For timing: return nothing, and keep only one product for each problem that `tile` fits">,
  ];
}

def PackWeightsPass : SchedulePass<"qkernel-pack-weights"> {
  let summary = "Fill the workspace of each task";
  let description = [{
    A product gets its weights in the order in which its tile reads them, and room for
    partial sums if blocks share its depth. A gather gets its tables of indices.
  }];
}

def FormLaunchesPass : SchedulePass<"qkernel-form-launches"> {
  let summary = "Group tasks into launches";
  let description = [{
    At small batches most tasks leave multiprocessors idle, and siblings that read one
    tensor find it in L2 if they run together. So a task joins the earliest launch that
    comes after its inputs and can take it.
  }];
  let options = [
    Option<"pack", "pack", "bool", "true", "Let independent tasks share a launch">,
  ];
}

#endif // QFUSE_KERNEL_SCHEDULE_PASSES_TD
