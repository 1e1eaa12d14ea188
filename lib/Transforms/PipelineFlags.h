// The options of the pipelines, as a command line gives them.

#ifndef QFUSE_TRANSFORMS_PIPELINEFLAGS_H
#define QFUSE_TRANSFORMS_PIPELINEFLAGS_H

#include "mlir/Pass/PassOptions.h"
#include "qfuse/Transforms/Passes.h"

namespace qfuse {

struct PipelineFlags : mlir::PassPipelineOptions<PipelineFlags> {
  Option<std::string> target{
      *this, "target", llvm::cl::init("generic"),
      llvm::cl::desc("A built-in target or the path of a target file")};
  Option<bool> exact{*this, "exact",
                     llvm::cl::desc("Make no requantizing edit")};
  ListOption<std::string> keep{
      *this, "keep",
      llvm::cl::desc("Ids of edits, or whole rules, to leave undone")};
  ListOption<std::string> stats{
      *this, "stats",
      llvm::cl::desc(
          "Files of statistics, AIMET encodings or TensorRT caches")};
  Option<std::string> calibrator{
      *this, "calibrator", llvm::cl::init("mse"),
      llvm::cl::desc("How statistics become ranges")};
  Option<bool> quantize{*this, "quantize",
                        llvm::cl::desc("Quantize float layers first")};
  Option<std::string> config{*this, "config",
                             llvm::cl::desc("An AIMET config file")};
  ListOption<std::string> exclude{
      *this, "exclude",
      llvm::cl::desc("Names of nodes to leave in float, or glob patterns")};
  Option<bool> equalize{
      *this, "equalize",
      llvm::cl::desc("Even out the channels of a layer's input first")};
  Option<bool> correctBias{
      *this, "correct-bias",
      llvm::cl::desc("Cancel the mean error of rounded weights in the bias")};
  Option<std::string> weights{*this, "weights",
                              llvm::cl::desc("int8, int4 or fp8")};
  Option<std::string> activations{
      *this, "activations", llvm::cl::desc("int8, fp8, dynamic or float")};
  Option<int64_t> blockSize{*this, "block-size",
                            llvm::cl::desc("How many weights share a scale")};

  PipelineOptions get() const {
    return {target,
            exact,
            llvm::to_vector(keep),
            llvm::to_vector(stats),
            calibrator,
            quantize,
            config,
            llvm::to_vector(exclude),
            equalize,
            correctBias,
            /*targetObject=*/nullptr,
            /*calibration=*/nullptr,
            weights,
            activations,
            blockSize};
  }
};

} // namespace qfuse

#endif // QFUSE_TRANSFORMS_PIPELINEFLAGS_H
