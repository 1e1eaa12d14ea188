// `atom` and `red` on integers, and sums of floats. Lanes take their turns from
// the lowest up.

#include "Access.h"
#include "Reduction.h"

#include <cstring>

namespace qfuse::ptxsim {
namespace {

/// Beside the values of `takeReduction`.
constexpr int32_t exchange = -1, increment = -2, addFloats = -3;

template <typename T>
void runAtomic(Warp &warp, const Instruction &in, LaneMask lanes) {
  std::array<Row, sizeof(T) / 4> results{};
  auto update = [&](unsigned lane, uint8_t *at) {
    T old, operand = warp.get<T>(in.sources[1], lane);
    std::memcpy(&old, at, sizeof old);
    T updated = in.immediates[1] >= 0 ? reduce(in.immediates[1], old, operand)
                : in.immediates[1] == increment ? (old < operand ? old + 1 : 0)
                                                : operand;
    if constexpr (sizeof(T) == sizeof(float))
      if (in.immediates[1] == addFloats)
        updated = std::bit_cast<T>(std::bit_cast<float>(old) +
                                   std::bit_cast<float>(operand));
    std::memcpy(at, &updated, sizeof updated);
    for (unsigned word = 0; word < results.size(); ++word)
      results[word][lane] = old >> 32 * word;
  };
  BlockState &block = *warp.block;
  route(
      warp, in, lanes, sizeof(T),
      [&](unsigned lane, uint64_t address) {
        uint32_t thread = warp.thread(lane);
        block.global.read<sizeof(T)>(address, block.accessor, thread);
        update(lane,
               block.global.write<sizeof(T)>(address, block.accessor, thread));
      },
      [&](unsigned lane, uint32_t address) {
        update(lane,
               block.shared.update(address, sizeof(T), warp.thread(lane)));
      });
  for (unsigned word = 0; word < results.size(); ++word)
    warp.set(in.results[0] + word, results[word], lanes);
}

template <bool HasResult>
void atomic(Decoder &d) {
  Space space = takeSpace(d);
  takeOrdering(d, space);
  if (space != Space::Shared)
    d.noteBlockSynchronization();
  int32_t operation = d.take("exch")  ? exchange
                      : d.take("inc") ? increment
                                      : takeReduction(d);
  Type type = d.takeType();
  if (type.isFloat()) {
    if (operation != 0 || type.bits != 32)
      d.refuse();
    operation = addFloats;
    type = *Type::parse("u32");
  }
  d.withType<uint32_t, int32_t, uint64_t, int64_t>(type, [&]<typename T>() {
    Slot result = HasResult ? d.takeResult(type.bits) : d.temporary();
    auto [base, offset] = d.takeAddress(space);
    Instruction &in =
        d.emit(runAtomic<T>, {result}, {base, d.takeSource(type.bits)});
    in.immediates = {offset, operation};
    in.space = space;
  });
}

} // namespace

void addAtomicOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"atom", atomic<true>}, {"red", atomic<false>}});
}

} // namespace qfuse::ptxsim
