// Comparing what a launch has written on two devices.

#ifndef QFUSE_RUNTIME_COMPARE_H
#define QFUSE_RUNTIME_COMPARE_H

#include "qfuse/Runtime/Session.h"

namespace qfuse::runtime {

/// Compares the words of two arenas that both started as `before`. An engine
/// does not say what a word holds. So a word passes if it is close as a float,
/// as two halves or as four codes.
LaunchCheck compareArenas(std::span<const uint8_t> before,
                          std::span<const uint8_t> actual,
                          std::span<const uint8_t> expected);

} // namespace qfuse::runtime

#endif // QFUSE_RUNTIME_COMPARE_H
