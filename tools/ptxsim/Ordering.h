// Which work is known to come before which, across streams.

#ifndef QFUSE_TOOLS_PTXSIM_ORDERING_H
#define QFUSE_TOOLS_PTXSIM_ORDERING_H

#include <cstdint>
#include <map>

namespace qfuse::ptxsim {

/// For each stream, how many of its operations are known to be done.
class Clock {
public:
  void tick(unsigned stream) { ++counts[stream]; }
  void join(const Clock &other);
  bool follows(const Clock &other) const;

private:
  std::map<unsigned, uint64_t> counts;
};

/// The simulator runs work when it is submitted. A GPU may run two streams in
/// any order, unless an event or a wait on the host ties them. This class finds
/// the accesses for which that order matters.
class Hazards {
public:
  /// Throws if work at `now` on an allocation may overlap earlier work on it,
  /// and one of the two writes.
  void access(uint64_t allocation, const Clock &now, bool writes);
  void forget(uint64_t allocation) { histories.erase(allocation); }

private:
  struct History {
    Clock writes, reads;
  };
  std::map<uint64_t, History> histories;
};

} // namespace qfuse::ptxsim

#endif // QFUSE_TOOLS_PTXSIM_ORDERING_H
