// A kernel of two layers that has no tile for users to choose.

#ifndef QFUSE_CODEGEN_FUSEDKERNEL_H
#define QFUSE_CODEGEN_FUSEDKERNEL_H

#include "Emitter.h"

namespace qfuse::cuda {

class FusedKernel {
public:
  virtual ~FusedKernel() = default;

  virtual int64_t countBlocks() const = 0;
  virtual int64_t countThreads() const = 0;
  /// The nanoseconds without the launch, if its tensors are in L2.
  virtual double estimate() const = 0;
  virtual std::vector<char> pack() const = 0;
  /// `packed` holds what `pack` gives.
  virtual void emit(Emitter &emitter, const View &packed) const = 0;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_FUSEDKERNEL_H
