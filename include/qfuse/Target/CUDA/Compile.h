// Compiling an optimized model to an engine of CUDA kernels.

#ifndef QFUSE_TARGET_CUDA_COMPILE_H
#define QFUSE_TARGET_CUDA_COMPILE_H

#include "mlir/IR/BuiltinOps.h"
#include "qfuse/Runtime/Engine.h"

#include <string>
#include <vector>

namespace qfuse {

struct CudaOptions {
  /// An architecture, or a card such as "t4".
  std::string arch = "sm_80";
  /// The path of ptxas. If it is empty or ptxas fails, the engine holds PTX
  /// alone. The driver then assembles the PTX when it loads the engine.
  std::string ptxas;
  /// These are the options of `--convert-qfuse-to-gpu`.
  llvm::SmallVector<std::string> tiles;
  bool float16 = false, pack = true, trace = false, survey = false,
       fuseAlways = false;
};

/// What kind of kernel a launch runs.
struct LaunchInfo {
  /// The kernel's family, as docs/kernels.md lists them. Several families are
  /// joined by "+".
  std::string family;
  bool onTensorCores = false;
  /// For a matrix product: the name of its tile, and the key under which tuning
  /// stores its best tile.
  std::string tile, problem;
  /// The cost model's nanoseconds.
  int64_t estimate = 0;
};

/// A stretch of `Engine::weights`.
struct WeightInfo {
  uint64_t offset, bytes;
  /// Whether kernels write to these bytes, as split-K does to its counters.
  bool isState;
};

struct EngineInfo {
  /// In the order of their offsets.
  std::vector<WeightInfo> weights;
  /// One for each of `Engine::launches`.
  std::vector<LaunchInfo> launches;
  /// The most bytes that are in use at any one launch.
  uint64_t liveBytes = 0;
  /// Why the engine holds PTX alone although there was a ptxas.
  std::string ptxasFailure;
};

/// Compiles the one function of `module`, as `--qfuse-optimize=target=cuda`
/// leaves it. Loads the dialects it needs, leaves `module` as it is and reports
/// errors as diagnostics.
mlir::FailureOr<runtime::Engine> compileToEngine(mlir::ModuleOp module,
                                                 const CudaOptions &options,
                                                 EngineInfo *info = nullptr);

/// Adds the plan of `other`, which is the same model for other shapes, to
/// `engine`. Kernels and weights that `engine` has already are shared.
void addPlan(runtime::Engine &engine, EngineInfo &info, runtime::Engine other,
             const EngineInfo &otherInfo);

} // namespace qfuse

#endif // QFUSE_TARGET_CUDA_COMPILE_H
