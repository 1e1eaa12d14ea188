// The conversion to GPU kernels.

#ifndef QFUSE_CONVERSION_GPU_PASSES_TD
#define QFUSE_CONVERSION_GPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertToGPUPass : Pass<"convert-qfuse-to-gpu", "::mlir::ModuleOp"> {
  let summary = "Generate CUDA kernels and the function that launches them";
  let description = [{
    Lowers the module's one function to integer kernels, runs the passes of the
    schedule from `--qkernel-fuse-blocks` to `--qkernel-form-launches`, and
    generates one `gpu.module` of `nvvm`, `llvm`, `arith`, `math` and `scf` ops per
    distinct kernel.

    The function becomes a list of `gpu.launch_func` ops on byte buffers, which
    are its arguments, `memref.alloc`s, constant globals, or `memref.view`s of
    those. Arguments and results are dense and row-major, and keep their former
    type in the attribute `qkernel.type`. Each launch has the attribute
    `qkernel.family`, `qkernel.estimate` in nanoseconds, and `qkernel.tensor_cores` if it uses them. A matrix
    product also has `qkernel.tile` and `qkernel.problem`. A launch that may
    begin before the last one has ended has `qkernel.starts_early`.
  }];
  let options = [
    Option<"arch", "arch", "std::string", [{"sm_80"}], "The GPU, by architecture or by name">,
    ListOption<"tiles", "tile", "std::string",
               "A tile, such as 128x64x64, to use wherever it fits, or PROBLEM=TILE">,
    Option<"float16", "float16", "bool", "false",
           "Run layers that are left in float on half-precision tensor cores">,
    Option<"pack", "pack", "bool", "true", "Let independent kernels share a launch">,
    Option<"trace", "trace", "bool", "false",
           "Also return result J of kernel I, as qkernel.I.J">,
    Option<"survey", "survey", "bool", "false",
           "For timing: return nothing, and launch only one product for each problem that `tile` fits">,
    Option<"fuseAlways", "fuse-always", "bool", "false",
           "Make every possible fusion, whatever its estimated time">,
    Option<"emit", "emit", "bool", "true", "Generate the kernels; if false, stop after scheduling">,
  ];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::gpu::GPUDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect",
    "::qfuse::kernel::QKernelDialect",
  ];
}

#endif // QFUSE_CONVERSION_GPU_PASSES_TD
