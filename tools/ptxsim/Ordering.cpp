// Vector clocks, with one history for each allocation.

#include "Ordering.h"

#include "Support.h"

#include <algorithm>

namespace qfuse::ptxsim {

void Clock::join(const Clock &other) {
  for (auto [stream, count] : other.counts)
    counts[stream] = std::max(counts[stream], count);
}

bool Clock::follows(const Clock &other) const {
  return std::ranges::all_of(other.counts, [&](const auto &entry) {
    auto own = counts.find(entry.first);
    return own != counts.end() && own->second >= entry.second;
  });
}

void Hazards::access(uint64_t allocation, const Clock &now, bool writes) {
  History &history = histories[allocation];
  bool missesWrite = !now.follows(history.writes);
  if (missesWrite || (writes && !now.follows(history.reads)))
    fail("a missing dependency: another stream may still be ",
         missesWrite ? "writing" : "reading", " the memory that this ",
         writes ? "writes" : "reads");
  (writes ? history.writes : history.reads).join(now);
}

} // namespace qfuse::ptxsim
