// The GPUs that kernels are generated for.

#ifndef QFUSE_CODEGEN_ARCHITECTURE_H
#define QFUSE_CODEGEN_ARCHITECTURE_H

#include "mlir/IR/Location.h"

namespace qfuse::cuda {

/// The sizes and rates of one GPU. An architecture's name stands for its
/// largest common card.
struct Architecture {
  /// Such as "a100", and "sm_80".
  llvm::StringLiteral card, name;
  /// 80 for sm_80.
  unsigned capability;
  unsigned multiprocessors;
  /// The shared memory of one multiprocessor, and the int8 multiplications that
  /// it makes in a nanosecond.
  int64_t sharedKilobytes;
  double tensorRate;
  double gigahertz;
  double l2Megabytes;
  /// The bandwidths, in bytes per nanosecond.
  double l2Rate, dramRate;

  /// The PTX version to write, as an LLVM feature.
  llvm::StringRef getPtxFeature(bool usesFloat8) const {
    if (usesFloat8 && capability < 100)
      return "+ptx84";
    return capability < 100 ? "+ptx78" : capability < 120 ? "+ptx86" : "+ptx87";
  }
  /// The instructions of single threads that a multiprocessor issues in a
  /// nanosecond.
  double getIssueRate() const { return 120 * gigahertz; }
  /// The nanoseconds between two launches of a graph.
  double getLaunchGap() const { return canStartEarly() ? 600 : 1400; }
  /// Whether conversions between integers and floats take the unit for special
  /// functions, at a quarter of the rate of arithmetic or less.
  bool convertsSlowly() const { return capability < 86; }
  bool hasAsyncCopies() const { return capability >= 80; }
  /// Whether `mma.sync` takes FP8. On sm_90, ptxas would convert it to halves.
  bool hasFloat8() const { return capability == 89 || capability >= 120; }
  /// Programmatic dependent launch: a kernel starts while the last one runs.
  bool canStartEarly() const { return capability >= 90; }

  /// Looks up a card or an architecture by name. Reports an error at `location`
  /// if the name is unknown.
  static mlir::FailureOr<Architecture> find(llvm::StringRef name,
                                            mlir::Location location);
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_ARCHITECTURE_H
