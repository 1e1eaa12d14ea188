// A kernel in the form that is executed: decoded once, when its module loads.

#ifndef QFUSE_TOOLS_PTXSIM_KERNEL_H
#define QFUSE_TOOLS_PTXSIM_KERNEL_H

#include "Support.h"

#include <optional>
#include <vector>

namespace qfuse::ptxsim {

struct Instruction;
struct Warp;

/// The shared memory that a block may use without opting in. It is also the
/// limit for static variables.
constexpr uint32_t defaultSharedBytes = 48 * 1024;

constexpr unsigned warpSize = 32;
/// One bit for each lane of a warp.
using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~0U;

/// An index into a warp's register file. Each row of the file has 32 bits for
/// each lane. A 64-bit value has its upper half in the next row. Readers of a
/// narrow value ignore the row's other bits. A predicate is all ones or all
/// zeros. Immediates and special registers have rows too, so all operands are
/// alike.
using Slot = uint32_t;
constexpr Slot noSlot = ~0U;

/// Executes an instruction for `lanes`, which is never empty.
using Handler = void(Warp &warp, const Instruction &instruction,
                     LaneMask lanes);

enum class Flow : uint8_t { Next, Branch, Barrier, Exit };
enum class Space : uint8_t { Generic, Global, Shared, Parameter };

/// One step of a warp. A PTX statement becomes one or a few of these.
struct Instruction {
  /// Null if the instruction only steers control.
  Handler *run = nullptr;
  std::array<Slot, 4> results{};
  std::array<Slot, 10> sources{};
  /// The predicate that selects the lanes.
  Slot guard = noSlot;
  /// The mask of lanes that must reach the instruction before any executes it.
  Slot members = noSlot;
  /// Constants whose meaning the handler gives, such as address offsets.
  std::array<int32_t, 2> immediates{};

  /// The index of the instruction that a branch goes to.
  uint32_t target = 0;
  /// Of a warp's diverged paths, the one at the lowest rank runs first.
  uint32_t rank = 0;
  uint32_t line = 0;
  Flow flow = Flow::Next;
  bool guardNegated = false;
  /// Set on the first instruction of each statement, which is the one counted.
  bool counted = false;
  bool isMma = false;
  bool inMainLoop = false;

  // Loads and stores.
  Space space = Space::Generic;
  uint8_t pieceBytes = 0;
  bool signExtends = false;
  /// `ld.global.nc`, which no wait orders.
  bool isNonCoherent = false;
};

/// A special register: one axis of a vector, or a scalar.
struct Special {
  enum class Kind { Thread, BlockSize, Block, GridSize, Lane, Warp };

  Kind kind;
  unsigned axis = 0;
};

struct Kernel {
  std::string name;
  uint32_t arch = 0;
  std::vector<Instruction> code;

  uint32_t slotCount = 0;
  std::vector<std::pair<Slot, uint64_t>> constants;
  std::vector<std::pair<Slot, Special>> specials;

  uint64_t parameterBytes = 0;
  /// Dynamic shared memory starts where this ends.
  uint32_t staticSharedBytes = 0;
  std::optional<Dim3> maxThreads, requiredThreads;
  /// Whether blocks may communicate, through atomics or acquire and release.
  bool synchronizesBlocks = false;
};

/// Parses and decodes every kernel of a module.
std::vector<Kernel> loadKernels(std::string_view ptx);

/// Sets `rank` and `inMainLoop`.
void analyzeControlFlow(std::vector<Instruction> &code);

} // namespace qfuse::ptxsim

#endif // QFUSE_TOOLS_PTXSIM_KERNEL_H
