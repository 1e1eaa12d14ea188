// The GPU architectures that kernels are generated for.

#ifndef QFUSE_CODEGEN_ARCHITECTURE_H
#define QFUSE_CODEGEN_ARCHITECTURE_H

#include "mlir/IR/Location.h"

namespace qfuse::cuda {

struct Architecture {
  llvm::StringLiteral name;
  /// 80 for sm_80.
  unsigned capability;
  /// The PTX version to write, as an LLVM feature.
  llvm::StringLiteral ptxFeature;
  /// Those of the largest common card, which tiles are chosen for.
  unsigned multiprocessors;
  /// Of one multiprocessor: its shared memory, and its int8 products in a
  /// nanosecond.
  int64_t sharedKilobytes;
  double tensorRate;

  bool hasAsyncCopies() const { return capability >= 80; }
  /// Programmatic dependent launch: a kernel starts while the last one runs.
  bool canStartEarly() const { return capability >= 90; }

  /// Reports an error at `location` if `name` is not supported.
  static mlir::FailureOr<Architecture> find(llvm::StringRef name,
                                            mlir::Location location);
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_ARCHITECTURE_H
