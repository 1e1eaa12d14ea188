// Smaller batches, and kernels that use the caller's tensors in place.

#include "BoundPlan.h"

#include <algorithm>
#include <utility>

namespace qfuse::runtime {

std::optional<BoundPlan> BoundPlan::cutBatch(int64_t count) const {
  if (inputs.empty() || inputs.front().shape.empty())
    return std::nullopt;
  // The kernels still go over the whole batch, which only the arena holds.
  BoundPlan plan{inputs, outputs,   launches,
                 graph,  readBytes, std::vector<bool>(isMovable.size())};
  int64_t batch = inputs.front().shape.front();
  for (std::vector<Tensor> *tensors : {&plan.inputs, &plan.outputs})
    for (Tensor &tensor : *tensors)
      if (tensor.shape.empty() ||
          std::exchange(tensor.shape.front(), count) != batch)
        return std::nullopt;
  return 0 < count && count < batch ? std::optional(std::move(plan))
                                    : std::nullopt;
}

Addresses
BoundPlan::findInPlace(std::span<const Input *const> givenInputs,
                       std::span<const Input *const> givenOutputs) const {
  // The widest access of a kernel.
  constexpr uint64_t alignment = 16;
  std::vector<std::pair<uint64_t, uint64_t>> spans;
  for (auto given : {givenInputs, givenOutputs})
    for (const Input *array : given)
      spans.emplace_back(array->deviceAddress,
                         array->deviceAddress +
                             tensorBytes(array->dtype, array->shape));
  Addresses addresses;
  for (size_t i = 0; i < spans.size(); ++i) {
    auto overlaps = [own = spans[i]](const auto &other) {
      return other.first < own.second && own.first < other.second;
    };
    // An output over another array is written last, by its copy.
    bool isFree =
        i < inputs.size() || std::ranges::count_if(spans, overlaps) == 1;
    addresses.push_back(isMovable[i] && isFree &&
                                spans[i].first % alignment == 0
                            ? spans[i].first
                            : 0);
  }
  return addresses;
}

std::vector<cuda::BoundLaunch>
BoundPlan::rebind(const Addresses &addresses) const {
  std::vector<cuda::BoundLaunch> moved = launches;
  for (cuda::BoundLaunch &bound : moved)
    for (size_t i = 0; i < bound.parameters.size(); ++i) {
      const Argument &argument = bound.launch.arguments[i];
      size_t index = argument.tensor - 1;
      if (argument.tensor == 0 || addresses[index] == 0)
        continue;
      const Tensor &tensor = index < inputs.size()
                                 ? inputs[index]
                                 : outputs[index - inputs.size()];
      bound.parameters[i] = addresses[index] + argument.offset - tensor.offset;
    }
  return moved;
}

cuda::GraphExecHandle BoundPlan::findGraph(const Addresses &addresses,
                                           cuda::Context &context) {
  constexpr size_t maxGraphs = 32, maxRemembered = 1024;
  if (std::ranges::none_of(addresses, std::identity()))
    return graph;
  auto hasGraph = [](const auto &entry) { return entry.second != nullptr; };
  if (graphs.size() >= maxRemembered)
    std::erase_if(graphs, std::not_fn(hasGraph));
  auto [entry, isNew] = graphs.try_emplace(addresses, nullptr);
  if (!isNew && !entry->second &&
      std::cmp_less(std::ranges::count_if(graphs, hasGraph), maxGraphs))
    entry->second = context.capture(rebind(addresses));
  return entry->second;
}

} // namespace qfuse::runtime
