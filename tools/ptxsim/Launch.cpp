// Checks a launch, and spreads its blocks over the host's cores.

#include "Launch.h"

#include "Block.h"

#include <atomic>
#include <mutex>
#include <thread>

namespace qfuse::ptxsim {

void Launch::verify() const {
  auto refuse = [&](const auto &...parts) {
    fail("kernel '", kernel->name, "' ", parts...);
  };
  if (!volume(grid) || grid[0] >> 31 || grid[1] >> 16 || grid[2] >> 16)
    refuse("cannot have a grid of ", listText(grid));
  if (!volume(block) || std::max(block[0], block[1]) > 1024 || block[2] > 64 ||
      volume(block) > 1024)
    refuse("cannot have a block of ", listText(block));
  if (kernel->maxThreads && volume(block) > volume(*kernel->maxThreads))
    refuse("has .maxntid ", listText(*kernel->maxThreads), " but a block of ",
           listText(block));
  if (kernel->requiredThreads && block != *kernel->requiredThreads)
    refuse("has .reqntid ", listText(*kernel->requiredThreads),
           " but a block of ", listText(block));
  if (parameters.size() != kernel->parameterBytes)
    refuse("takes ", kernel->parameterBytes, " bytes of parameters, not ",
           parameters.size());
}

static uint64_t hostThreads() {
  const char *setting = std::getenv("PTXSIM_THREADS");
  return setting ? std::strtoull(setting, nullptr, 10)
                 : std::thread::hardware_concurrency();
}

static void accumulate(Counters &total, const Counters &part) {
  total.instructions += part.instructions;
  total.mma += part.mma;
  total.globalBytes += part.globalBytes;
  total.globalSectors += part.globalSectors;
  total.usedBytes += part.usedBytes;
  total.bankConflicts += part.bankConflicts;
  total.mainLoopBankConflicts += part.mainLoopBankConflicts;
}

Counters Launch::run(GlobalMemory &memory) const {
  uint64_t blocks = volume(grid);
  GlobalMemory::Stamp firstStamp = memory.beginLaunch(blocks);

  // Blocks are handed out in order, so all those below a faulty one still end,
  // and the fault that is reported does not depend on the number of threads.
  std::atomic<uint64_t> next = 0, end = blocks;
  std::mutex mutex;
  Counters total;
  std::exception_ptr fault;
  auto work = [&] {
    uint64_t index = 0;
    try {
      Block runner(*this, memory, firstStamp);
      while ((index = next++) < end)
        runner.run(index);
      std::scoped_lock lock(mutex);
      accumulate(total, runner.counters());
    } catch (...) {
      std::scoped_lock lock(mutex);
      if (index < end) {
        end = index;
        fault = std::current_exception();
      }
    }
  };

  // Blocks that communicate run in order, which keeps their results the same.
  uint64_t threads =
      kernel->synchronizesBlocks ? 1 : std::min(hostThreads(), blocks);
  std::vector<std::jthread> workers;
  while (workers.size() + 1 < threads)
    workers.emplace_back(work);
  work();
  workers.clear();
  if (fault)
    std::rethrow_exception(fault);
  return total;
}

} // namespace qfuse::ptxsim
