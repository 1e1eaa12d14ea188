// Element types, and the rules that make an engine valid.

#include "qfuse/Runtime/Engine.h"

#include "Message.h"

#include <algorithm>
#include <unordered_set>

namespace qfuse::runtime {
namespace {

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  uint64_t bytes;
};

constexpr DTypeInfo dtypes[] = {
    {DType::F32, "float32", 4}, {DType::U8, "uint8", 1},
    {DType::I8, "int8", 1},     {DType::U16, "uint16", 2},
    {DType::I16, "int16", 2},   {DType::I32, "int32", 4},
    {DType::I64, "int64", 8},   {DType::Bool, "bool", 1},
    {DType::F16, "float16", 2}, {DType::F64, "float64", 8},
    {DType::U32, "uint32", 4},  {DType::U64, "uint64", 8},
};

const DTypeInfo &infoOf(DType dtype) {
  for (const DTypeInfo &info : dtypes)
    if (info.dtype == dtype)
      return info;
  fail("unknown element type ", static_cast<uint32_t>(dtype));
}

constexpr uint64_t maxBufferBytes = uint64_t{1} << 40;
constexpr size_t maxRank = 32;
// CUDA's own limits.
constexpr size_t maxArguments = 512;
constexpr uint64_t maxBlockThreads = 1024;
constexpr std::array<uint32_t, 3> maxGrid = {0x7FFFFFFF, 65535, 65535};
constexpr std::array<uint32_t, 3> maxBlock = {1024, 1024, 64};
constexpr uint32_t maxSharedBytes = 1 << 20;

void verifyTensors(const std::vector<Tensor> &tensors, std::string_view role,
                   uint64_t arenaBytes) {
  std::unordered_set<std::string_view> names;
  for (const Tensor &tensor : tensors) {
    if (tensor.name.empty())
      fail("an ", role, " has no name");
    if (!names.insert(tensor.name).second)
      fail("two ", role, "s are named '", tensor.name, "'");
    if (tensor.shape.size() > maxRank)
      fail(role, " '", tensor.name, "' has over ", maxRank, " dimensions");
    if (tensor.offset > arenaBytes ||
        tensor.bytes() > arenaBytes - tensor.offset)
      fail(role, " '", tensor.name, "' does not fit in the arena");
  }
}

bool fits(const std::array<uint32_t, 3> &size,
          const std::array<uint32_t, 3> &limit) {
  return std::ranges::equal(size, limit, [](uint32_t extent, uint32_t max) {
    return extent >= 1 && extent <= max;
  });
}

void verifyLaunch(const Engine &engine, const Plan &plan,
                  const Launch &launch) {
  auto refuse = [&](const auto &...parts) {
    fail("the launch of '", launch.kernel, "' ", parts...);
  };
  if (launch.kernel.empty() || launch.kernel.find('\0') != std::string::npos)
    refuse("has no valid kernel name");
  if (launch.module >= engine.modules.size())
    refuse("uses module ", launch.module, " of ", engine.modules.size());
  if (!fits(launch.grid, maxGrid))
    refuse("has an invalid grid ", listText(launch.grid));
  if (!fits(launch.block, maxBlock) ||
      launch.block[0] * launch.block[1] * launch.block[2] > maxBlockThreads)
    refuse("has an invalid block ", listText(launch.block));
  if (launch.dynamicSharedBytes > maxSharedBytes)
    refuse("asks for ", launch.dynamicSharedBytes, " bytes of shared memory");
  if (launch.arguments.size() > maxArguments)
    refuse("has over ", maxArguments, " arguments");
  for (const Argument &argument : launch.arguments) {
    bool inArena = argument.buffer == Argument::Buffer::Arena;
    if (!inArena && argument.buffer != Argument::Buffer::Weights)
      refuse("points into an unknown buffer");
    if (argument.offset > (inArena ? engine.arenaBytes : engine.weights.size()))
      refuse("points past the ", inArena ? "arena" : "weights");
    if (argument.tensor > plan.inputs.size() + plan.outputs.size())
      refuse("points into an unknown input or output");
    if (argument.tensor == 0)
      continue;
    const Tensor &tensor = plan.getTensor(argument.tensor);
    if (!inArena || argument.offset - tensor.offset > tensor.bytes())
      refuse("points outside '", tensor.name, "'");
  }
}

void verifyPlan(const Engine &engine, const Plan &plan) {
  auto areAlike = [](const Tensor &a, const Tensor &b) {
    return a.name == b.name && a.dtype == b.dtype;
  };
  if (!std::ranges::equal(plan.inputs, engine.inputs, areAlike) ||
      !std::ranges::equal(plan.outputs, engine.outputs, areAlike))
    fail("the plans differ in the names or types of their inputs or outputs");
  verifyTensors(plan.inputs, "input", engine.arenaBytes);
  verifyTensors(plan.outputs, "output", engine.arenaBytes);
  for (const Launch &launch : plan.launches)
    verifyLaunch(engine, plan, launch);
}

} // namespace

std::string_view dtypeName(DType dtype) { return infoOf(dtype).name; }

std::optional<DType> parseDType(std::string_view name) {
  for (const DTypeInfo &info : dtypes)
    if (info.name == name)
      return info.dtype;
  return std::nullopt;
}

uint64_t elementBytes(DType dtype) { return infoOf(dtype).bytes; }

uint64_t tensorBytes(DType dtype, std::span<const int64_t> shape) {
  uint64_t bytes = elementBytes(dtype);
  for (int64_t extent : shape)
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes))
      fail("invalid shape ", listText(shape));
  return bytes;
}

void Engine::verify() const {
  if (arch < 50 || arch > 999)
    fail("invalid architecture sm_", arch);
  if (arenaBytes > maxBufferBytes)
    fail("the arena of ", arenaBytes, " bytes is over the limit of 1 TiB");
  for (const Module &module : modules)
    if (module.ptx.empty() || module.ptx.find('\0') != std::string::npos)
      fail("a module's PTX is empty or holds a NUL byte");
  verifyPlan(*this, *this);
  for (const Plan &plan : otherPlans)
    verifyPlan(*this, plan);
}

} // namespace qfuse::runtime
