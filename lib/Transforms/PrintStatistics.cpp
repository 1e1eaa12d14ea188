// Counts the ledger's entries.

#include "qfuse/Analysis/Ledger.h"
#include "qfuse/Transforms/Passes.h"
#include "llvm/Support/FormatVariadic.h"

namespace qfuse {
#define GEN_PASS_DEF_PRINTSTATISTICSPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

namespace {
struct PrintStatistics final
    : qfuse::impl::PrintStatisticsPassBase<PrintStatistics> {
  void runOnOperation() override {
    std::map<std::tuple<StringRef, StringRef, StringRef>, size_t> counts;
    for (EditAttr edit : getEdits(getOperation()))
      ++counts[{edit.getPass(), edit.getRule(),
                stringifyEditKind(edit.getKind())}];
    for (auto [key, count] : counts)
      llvm::errs() << llvm::formatv("{0,6} {1} {2} ({3})\n", count,
                                    std::get<0>(key), std::get<1>(key),
                                    std::get<2>(key));
    markAllAnalysesPreserved();
  }
};
} // namespace
