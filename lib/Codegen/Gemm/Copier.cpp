// Asynchronous copies, and their stand-in through registers.

#include "Copier.h"

using namespace mlir;
using namespace qfuse::cuda;

void qfuse::cuda::maskBytes(Emitter &emitter, MutableArrayRef<Value> words,
                            Int live) {
  for (auto [index, word] : llvm::enumerate(words)) {
    // In two shifts, since one by 32 is undefined.
    Int nibbles = min(max(live - 4 * index, 0), 4) * 4;
    word = (Int(emitter, word) & ((1 << nibbles << nibbles) - 1))
               .materialize(emitter);
  }
}

void Copier::copy(Destination to, Value from, int64_t bytes, Mask mask) {
  int32_t fill = repeatByte(mask.fill);
  if (!isAsync) {
    Values words = emitter.loadWords(
        from, bytes / 4, emitter.both(to.condition, mask.valid), fill);
    if (mask.live)
      maskBytes(emitter, words, *mask.live);
    return put(to, words);
  }
  Value address = emitter.advance(to.base, to.offset);
  if (fill == 0 || !mask.valid)
    return emitter.copyAsync(
        address, from, bytes,
        emitter.select(mask.valid, mask.live.value_or(bytes), 0), to.condition);
  // A copy can only fill with zeros.
  emitter.copyAsync(address, from, bytes, bytes,
                    emitter.both(to.condition, mask.valid));
  emitter.store(address, Values(bytes / 4, emitter.getInt(fill)),
                emitter.both(to.condition, emitter.negate(mask.valid)));
}

void Copier::put(Destination to, Values words) {
  if (isAsync)
    emitter.store(emitter.advance(to.base, to.offset), words, to.condition);
  else
    open.emplace_back(to, std::move(words));
}

void Copier::commit() {
  if (isAsync)
    emitter.commitCopies();
  else
    groups.push_back(std::exchange(open, {}));
}

void Copier::await(size_t pending) {
  if (isAsync)
    return emitter.awaitCopies(pending);
  for (; groups.size() > pending; groups.pop_front())
    for (const auto &[to, words] : groups.front())
      emitter.store(emitter.advance(to.base, to.offset), words, to.condition);
}

SmallVector<Value *> Copier::getInFlight() {
  SmallVector<Value *> registers;
  for (Group &group : groups)
    for (Values &words : llvm::make_second_range(group))
      llvm::append_range(registers, llvm::make_pointer_range(words));
  return registers;
}
