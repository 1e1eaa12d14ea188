// A compiled network and its file format, which docs/engine-format.md
// specifies.

#ifndef QFUSE_RUNTIME_ENGINE_H
#define QFUSE_RUNTIME_ENGINE_H

#include "qfuse/Runtime/Error.h"

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace qfuse::runtime {

/// Element types, numbered as in ONNX's `TensorProto.DataType`.
enum class DType : uint32_t {
  F32 = 1,
  U8 = 2,
  I8 = 3,
  U16 = 4,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  Bool = 9,
  F16 = 10,
  F64 = 11,
  U32 = 12,
  U64 = 13,
};

/// NumPy's name for the type, such as "float32".
std::string_view dtypeName(DType dtype);
/// The inverse of `dtypeName`.
std::optional<DType> parseDType(std::string_view name);
uint64_t elementBytes(DType dtype);
/// The size of a dense tensor. Throws on a negative dimension or on overflow.
uint64_t tensorBytes(DType dtype, std::span<const int64_t> shape);

/// An input or output of the network: dense and row-major, as in ONNX.
struct Tensor {
  std::string name;
  DType dtype = DType::F32;
  std::vector<int64_t> shape;
  /// The tensor's offset in the arena, in bytes.
  uint64_t offset = 0;

  uint64_t bytes() const { return tensorBytes(dtype, shape); }
  bool operator==(const Tensor &) const = default;
};

/// Device code. Launches of identical kernels share one module.
struct Module {
  std::string ptx;
  /// `ptx` assembled for the engine's architecture, or empty.
  std::vector<uint8_t> cubin;

  bool operator==(const Module &) const = default;
};

/// A kernel parameter: a 64-bit pointer into one of the two device buffers.
/// Both buffers start on a 256-byte boundary.
struct Argument {
  enum class Buffer : uint32_t { Arena = 0, Weights = 1 };

  Buffer buffer = Buffer::Arena;
  uint64_t offset = 0;
  /// If not 0, the number of the input or output that this pointer is in. The
  /// plan's inputs are numbered from 1, and its outputs follow. The kernel
  /// reaches nothing else through the pointer. No pointer without this number
  /// reaches that tensor, so the tensor may lie outside the arena.
  uint32_t tensor = 0;

  bool operator==(const Argument &) const = default;
};

struct Launch {
  /// An index into `Engine::modules`.
  uint32_t module = 0;
  /// The `.entry` symbol in that module.
  std::string kernel;
  /// Free text for people: the names of the nodes that this launch computes.
  std::string label;
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {1, 1, 1};
  uint32_t dynamicSharedBytes = 0;
  std::vector<Argument> arguments;
  /// Whether the kernel may start before the launch ahead of it has ended. It
  /// must then run `griddepcontrol.wait` before it touches the arena.
  bool startsEarly = false;

  bool operator==(const Launch &) const = default;
};

/// One inference for one set of input shapes. The launches run in order, and
/// the arena starts undefined but for the inputs.
struct Plan {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Launch> launches;

  /// The input or output that `Argument::tensor` calls `number`.
  const Tensor &getTensor(size_t number) const {
    return number <= inputs.size() ? inputs.at(number - 1)
                                   : outputs.at(number - 1 - inputs.size());
  }
  bool operator==(const Plan &) const = default;
};

/// A plan, and the code and memory that it runs with.
struct Engine : Plan {
  /// The version that `serialize` writes, and the newest that `parse` reads.
  static constexpr uint32_t formatVersion = 4;

  /// The compute capability compiled for: 80 means sm_80.
  uint32_t arch = 80;
  std::vector<Module> modules;
  std::vector<uint8_t> weights;
  uint64_t arenaBytes = 0;
  /// Plans for other shapes of the same inputs and outputs.
  std::vector<Plan> otherPlans;
  /// Whether the first axis of every input and output counts samples that do
  /// not affect each other, so that a plan can also run fewer of them.
  bool takesSmallerBatches = false;

  /// Throws unless every index, offset and size is in range. All four functions
  /// below call it.
  void verify() const;

  std::vector<uint8_t> serialize() const;
  static Engine parse(std::span<const uint8_t> bytes);

  /// Replaces `path` atomically.
  void save(const std::filesystem::path &path) const;
  static Engine load(const std::filesystem::path &path);

  bool operator==(const Engine &) const = default;
};

} // namespace qfuse::runtime

#endif // QFUSE_RUNTIME_ENGINE_H
