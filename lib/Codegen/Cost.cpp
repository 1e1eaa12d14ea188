// The parts of the cost model that all families share.

#include "Cost.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qfuse/Kernel/IR/Ops.h"

using namespace mlir;
using namespace qfuse;

double cuda::countBytes(const View &view) {
  double bytes = view.getElementBytes();
  for (auto [extent, stride] : llvm::zip_equal(view.shape, view.strides))
    bytes *= stride == 0 ? 1 : extent;
  return bytes;
}

double cuda::countInstructions(Operation *op) {
  if (!op || op->getNumRegions() == 0)
    return 1;
  // A norm goes over its row twice before its epilogue.
  double count = isa<kernel::NormalizeOp>(op) ? 5 : 0;
  for (Operation &scalar : op->getRegion(0).front()) {
    if (auto loop = dyn_cast<scf::ForOp>(scalar))
      count +=
          *getConstantIntValue(loop.getUpperBound()) * countInstructions(loop);
    // Behind a norm, a product stands in for a division.
    else if (isa<arith::DivFOp>(scalar) && !isa<kernel::NormalizeOp>(op))
      count += 8;
    else if (isa<kernel::RoundOp, kernel::RoundFloat8Op, arith::SIToFPOp>(
                 scalar))
      count += 3;
    else if (!isa<arith::ConstantOp, kernel::YieldOp>(scalar))
      ++count;
  }
  return count;
}

double cuda::getCopyRate(double blocks, const Architecture &architecture) {
  double asking = std::min<double>(blocks, architecture.multiprocessors);
  // A multiprocessor takes up to 64 bytes a clock, and in practice two thirds.
  return std::min(42 * architecture.gigahertz, architecture.l2Rate / asking);
}

double cuda::withDram(double time, double tensorBytes, double weightBytes,
                      const Architecture &architecture) {
  // Not all of L2 is there for one kernel.
  double held = 0.6e6 * architecture.l2Megabytes;
  double missed = tensorBytes * std::clamp(tensorBytes / held - 1, 0.0, 1.0);
  return std::hypot(time, (missed + weightBytes) / architecture.dramRate);
}

double cuda::estimateSweep(double bytes, double instructions,
                           const Architecture &architecture, double blocks) {
  double busy = std::min<double>(blocks, architecture.multiprocessors);
  double time = std::hypot(bytes / getCopyRate(busy, architecture),
                           instructions / architecture.getIssueRate());
  return withDram(2 * l2Latency + time / busy, bytes, 0, architecture);
}

void cuda::LaunchCost::add(double time, int64_t blocks) {
  longest = std::max(longest, time);
  busy +=
      time *
      std::min(static_cast<double>(blocks) / architecture.multiprocessors, 1.0);
}
