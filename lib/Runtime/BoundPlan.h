// A plan whose kernels are loaded, and how it meets the caller's tensors.

#ifndef QFUSE_RUNTIME_BOUNDPLAN_H
#define QFUSE_RUNTIME_BOUNDPLAN_H

#include "Context.h"
#include "qfuse/Runtime/Session.h"
#include <map>

namespace qfuse::runtime {

/// An address for each input and then each output of a plan: where the kernels
/// find it, or 0 for its place in the arena.
using Addresses = std::vector<cuda::DevicePointer>;

struct BoundPlan {
  /// This plan for the first `count` of its samples, if it has more than that.
  std::optional<BoundPlan> cutBatch(int64_t count) const;

  /// Which of the caller's arrays, in the plan's order, need no copy.
  Addresses findInPlace(std::span<const Input *const> givenInputs,
                        std::span<const Input *const> givenOutputs) const;
  /// The launches for tensors at those addresses.
  std::vector<cuda::BoundLaunch> rebind(const Addresses &addresses) const;
  /// Their graph, or null. Making a graph costs more than many copies, so
  /// addresses get one only when they come again.
  cuda::GraphExecHandle findGraph(const Addresses &addresses,
                                  cuda::Context &context);

  std::vector<Tensor> inputs, outputs;
  /// With all tensors in the arena.
  std::vector<cuda::BoundLaunch> launches;
  cuda::GraphExecHandle graph = nullptr;
  /// The bytes of each input that the launches read. They are more than the
  /// input has if this stands for a smaller batch of another plan.
  std::vector<uint64_t> readBytes;
  /// As `Argument::tensor`, less 1: whether the launches name each tensor.
  std::vector<bool> isMovable;
  /// Null for addresses that have come once.
  std::map<Addresses, cuda::GraphExecHandle> graphs;
};

} // namespace qfuse::runtime

#endif // QFUSE_RUNTIME_BOUNDPLAN_H
