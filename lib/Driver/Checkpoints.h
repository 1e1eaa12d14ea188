// Where a model's values can be compared, and what it can be fed without data.

#ifndef QFUSE_LIB_DRIVER_CHECKPOINTS_H
#define QFUSE_LIB_DRIVER_CHECKPOINTS_H

#include "mlir/IR/Block.h"
#include "qfuse/Driver/Host.h"
#include "qfuse/Driver/Report.h"

namespace qfuse {

/// A tensor by which a result is judged, or a part of one.
struct Checkpoint {
  /// Without its error.
  Report::Output label;
  /// Which output of the model it is. Otherwise `label.name` is its id.
  std::optional<size_t> output;
  double zeroPoint = 0;
};

/// The model's outputs, and the parts that concats made them of. After an op
/// such as ArgMax, TopK or a random draw, the least change moves elements by
/// any amount. So the tensors that flow into such ops stand in for what
/// follows.
std::vector<Checkpoint> findCheckpoints(mlir::Block &body);

/// The range of each input, as far as the model's quantizers and tables show
/// it.
std::vector<Host::InputRange> findInputRanges(mlir::Block &body);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_CHECKPOINTS_H
