// Choosing tiles by timing them.

#ifndef QFUSE_TARGET_CUDA_TUNE_H
#define QFUSE_TARGET_CUDA_TUNE_H

#include "qfuse/Runtime/Session.h"
#include "qfuse/Target/CUDA/Compile.h"

namespace qfuse {

struct Tuning {
  /// The JSON file that keeps the winners by card and problem. It need not
  /// exist.
  std::string cache;
  /// The name of the card.
  std::string device;
  /// The cost of each launch of an engine, in any unit. May throw
  /// `runtime::Error`.
  std::function<std::vector<double>(const runtime::Engine &)> measure;

  /// Times launches on the first GPU. Throws `runtime::Error` if there is none.
  static Tuning onGpu(std::string cache);
};

/// Adds the best tile for each problem of `module` to `options.tiles`. Unless
/// the cache has them all, every tile is compiled and measured.
mlir::LogicalResult tune(mlir::ModuleOp module, const Tuning &tuning,
                         CudaOptions &options);

} // namespace qfuse

#endif // QFUSE_TARGET_CUDA_TUNE_H
