// Where a model's values can be compared, and what it can be fed without data.

#ifndef QFUSE_LIB_DRIVER_CHECKPOINTS_H
#define QFUSE_LIB_DRIVER_CHECKPOINTS_H

#include "mlir/IR/Block.h"
#include "qfuse/Driver/Host.h"
#include "qfuse/Driver/Report.h"

namespace qfuse {

/// A tensor by which a result is judged, or a part of one.
struct Checkpoint {
  /// The checkpoint's entry in the report, without the error.
  Report::Output label;
  /// The checkpoint's position among the model's outputs. If it is no output,
  /// `label.name` is its id.
  std::optional<size_t> output;
  double zeroPoint = 0;
};

/// Finds the model's outputs, and the parts that concats have joined into them.
/// Behind ArgMax, TopK or a random draw, a tiny change can move elements by any
/// amount. So the tensors that flow into such an op replace the outputs that
/// follow it.
std::vector<Checkpoint> findCheckpoints(mlir::Block &body);

/// The range of each input, as far as the model's quantizers and tables show
/// it.
std::vector<Host::InputRange> findInputRanges(mlir::Block &body);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_CHECKPOINTS_H
