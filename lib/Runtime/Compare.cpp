// When two words are close.

#include "Compare.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace qfuse::runtime {

using Word = std::array<uint8_t, 4>;

/// Whether each `Part` of the two words is at most `steps` from the other's.
template <typename Part>
static bool areNeighbours(Word a, Word b, int steps) {
  using Parts = std::array<Part, sizeof(Word) / sizeof(Part)>;
  return std::ranges::equal(
      std::bit_cast<Parts>(a), std::bit_cast<Parts>(b), [&](Part x, Part y) {
        return std::abs(static_cast<Part>(x - y)) <= steps;
      });
}

static bool areClose(Word a, Word b) {
  auto x = std::bit_cast<float>(a), y = std::bit_cast<float>(b);
  // Codes read as a float are often tiny, so those get no absolute tolerance.
  bool areFloats = std::min(std::abs(x), std::abs(y)) > 1e-12F;
  return areNeighbours<int8_t>(a, b, 1) || areNeighbours<int16_t>(a, b, 4) ||
         std::abs(x - y) <= 1e-4F * std::abs(y) + (areFloats ? 1e-5F : 0) ||
         (std::isnan(x) && std::isnan(y));
}

LaunchCheck compareArenas(std::span<const uint8_t> before,
                          std::span<const uint8_t> actual,
                          std::span<const uint8_t> expected) {
  LaunchCheck check;
  for (size_t offset = 0; offset < before.size(); offset += sizeof(Word)) {
    auto read = [&](std::span<const uint8_t> arena) {
      Word word{};
      std::copy_n(&arena[offset], std::min(word.size(), arena.size() - offset),
                  word.begin());
      return word;
    };
    Word got = read(actual), wanted = read(expected);
    check.written += got != wanted || wanted != read(before);
    check.different += got != wanted;
    check.wrong += got != wanted && !areClose(got, wanted);
  }
  return check;
}

} // namespace qfuse::runtime
