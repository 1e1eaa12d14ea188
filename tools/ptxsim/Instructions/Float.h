// The `.ftz` and `.sat` modifiers, which arithmetic and conversions share.

#ifndef QFUSE_TOOLS_PTXSIM_INSTRUCTIONS_FLOAT_H
#define QFUSE_TOOLS_PTXSIM_INSTRUCTIONS_FLOAT_H

#include "Decoder.h"

namespace qfuse::ptxsim {

/// Takes an f32 operand, with subnormals as zeros if `flush`.
Slot takeFloat(Decoder &d, bool flush);

/// Flushes `result` if `flush`, and clamps it to [0, 1] under `.sat`.
void finishFloat(Decoder &d, Slot result, bool flush);

inline float fromHalf(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
inline uint16_t toHalf(float value) {
  return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
}

} // namespace qfuse::ptxsim

#endif // QFUSE_TOOLS_PTXSIM_INSTRUCTIONS_FLOAT_H
