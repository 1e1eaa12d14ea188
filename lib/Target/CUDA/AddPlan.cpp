// Merging the engines for several input shapes into one.

#include "Arena.h"
#include "qfuse/Target/CUDA/Compile.h"

using namespace qfuse;
using runtime::Engine;

static llvm::ArrayRef<uint8_t> getBytes(const Engine &engine,
                                        WeightInfo weight) {
  return llvm::ArrayRef(engine.weights).slice(weight.offset, weight.bytes);
}

/// Where `engine` has these bytes, which are added if need be.
static uint64_t share(Engine &engine, EngineInfo &info,
                      llvm::ArrayRef<uint8_t> bytes, bool isState) {
  for (WeightInfo own : info.weights)
    if (!own.isState && !isState && getBytes(engine, own) == bytes)
      return own.offset;
  uint64_t offset = llvm::alignTo(engine.weights.size(), cuda::bufferAlignment);
  engine.weights.resize(offset);
  llvm::append_range(engine.weights, bytes);
  info.weights.push_back({offset, bytes.size(), isState});
  return offset;
}

void qfuse::addPlan(Engine &engine, EngineInfo &info, Engine other,
                    const EngineInfo &otherInfo) {
  std::vector<uint64_t> offsets;
  offsets.reserve(otherInfo.weights.size());
  for (WeightInfo weight : otherInfo.weights)
    offsets.push_back(
        share(engine, info, getBytes(other, weight), weight.isState));
  for (runtime::Launch &launch : other.launches) {
    const runtime::Module &module = other.modules[launch.module];
    launch.module = llvm::find(engine.modules, module) - engine.modules.begin();
    if (launch.module == engine.modules.size())
      engine.modules.push_back(module);
    for (auto &[buffer, offset, tensor] : launch.arguments) {
      if (buffer != runtime::Argument::Buffer::Weights)
        continue;
      size_t index = std::ranges::upper_bound(otherInfo.weights, offset, {},
                                              &WeightInfo::offset) -
                     otherInfo.weights.begin() - 1;
      offset += offsets[index] - otherInfo.weights[index].offset;
    }
  }
  engine.arenaBytes = std::max(engine.arenaBytes, other.arenaBytes);
  info.liveBytes = std::max(info.liveBytes, otherInfo.liveBytes);
  engine.otherPlans.push_back({other.inputs, other.outputs, other.launches});
}
