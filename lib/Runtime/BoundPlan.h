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
  /// The CUDA graph for tensors at `addresses`, or null. Making a graph costs
  /// more than many copies, so addresses get a graph only when they come a
  /// second time.
  cuda::GraphExecHandle findGraph(const Addresses &addresses,
                                  cuda::Context &context);

  std::vector<Tensor> inputs, outputs;
  /// The launches and their graph, for the case that all tensors are in the
  /// arena.
  std::vector<cuda::BoundLaunch> launches;
  cuda::GraphExecHandle graph = nullptr;
  /// The bytes of each input that the launches read. They are more than the
  /// input has if this stands for a smaller batch of another plan.
  std::vector<uint64_t> readBytes;
  /// For each input and then each output: whether the launches name it in
  /// `Argument::tensor`, so that it may lie outside the arena.
  std::vector<bool> isMovable;
  /// The graphs by addresses. An entry is null if its addresses have come only
  /// once.
  std::map<Addresses, cuda::GraphExecHandle> graphs;
};

} // namespace qfuse::runtime

#endif // QFUSE_RUNTIME_BOUNDPLAN_H
