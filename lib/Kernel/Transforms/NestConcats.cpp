// Concats that begin with an earlier one, as those of a DenseNet block do.

#include "Utilities.h"
#include "qfuse/Dialect/Ops.h"

namespace qfuse::kernel {
#define GEN_PASS_DEF_NESTCONCATSPASS
#include "qfuse/Kernel/Transforms/Passes.h.inc"
} // namespace qfuse::kernel

using namespace mlir;
using namespace qfuse;

void kernel::nestConcats(Block &body) {
  // A trie of the lists of inputs so far, with a root for each axis.
  DenseMap<std::pair<int64_t, Value>, int64_t> children;
  DenseMap<int64_t, ConcatOp> ends;
  for (ConcatOp concat : body.getOps<ConcatOp>()) {
    int64_t node = -1 - static_cast<int64_t>(concat.getAxis());
    ConcatOp start;
    unsigned length = 0;
    for (auto [index, input] : llvm::enumerate(concat.getInputs())) {
      node = children.try_emplace({node, input}, children.size()).first->second;
      if (ConcatOp earlier = ends.lookup(node);
          earlier && earlier.getType().getElementType() ==
                         concat.getType().getElementType()) {
        start = earlier;
        length = index + 1;
      }
    }
    ends[node] = concat;
    if (start)
      concat.getInputsMutable().slice(0, length).assign(start.getResult());
  }
}

namespace {
struct NestConcats final
    : kernel::BlockPass<kernel::impl::NestConcatsPassBase<NestConcats>,
                        kernel::nestConcats> {};
} // namespace
