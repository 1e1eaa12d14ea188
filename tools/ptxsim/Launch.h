// Runs a kernel over a grid.

#ifndef QFUSE_TOOLS_PTXSIM_LAUNCH_H
#define QFUSE_TOOLS_PTXSIM_LAUNCH_H

#include "GlobalMemory.h"
#include "Kernel.h"

namespace qfuse::ptxsim {

struct Launch {
  const Kernel *kernel = nullptr;
  Dim3 grid{}, block{};
  uint32_t dynamicSharedBytes = 0;
  std::vector<uint8_t> parameters;
  /// Whether the launch before this one may still be running when it starts.
  bool startsEarly = false;

  /// Throws where a GPU would refuse the grid, the block or the parameters.
  void verify() const;
  /// Throws the fault of the lowest block that has one.
  Counters run(GlobalMemory &memory) const;
};

} // namespace qfuse::ptxsim

#endif // QFUSE_TOOLS_PTXSIM_LAUNCH_H
