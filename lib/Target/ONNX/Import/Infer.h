// What follows for a standard node's results from what is known of its inputs.

#ifndef QFUSE_LIB_TARGET_ONNX_IMPORT_INFER_H
#define QFUSE_LIB_TARGET_ONNX_IMPORT_INFER_H

#include "Target/ONNX/Proto/Node.h"

namespace qfuse::onnxio {

struct Inference {
  /// One entry for each output, and at least one. No entry has a `value`.
  llvm::SmallVector<Facts, 1> results;

  /// If the node only picks elements: the attributes of a `qfuse.pick`.
  Shape data;
  Shape axes;
  /// Empty, or one list per axis.
  std::vector<Shape> indices;
  bool all = false;
};

/// Never fails: what is unsure, or follows from an invalid node, stays unknown.
Inference infer(const Node &node);
/// Whether `infer` knows anything of such an op.
bool hasInferenceRule(llvm::StringRef opType);

/// Computes the one result of `node`, whose type and shape are in `result`.
/// Sets no value if there is no rule for the node, or if the value would make
/// the model much larger. That limit does not hold for a layer's weight.
/// Subtracts the allocated bytes from `budget`.
void fold(const Node &node, Facts &result, bool isWeight, uint64_t &budget);

/// The rule for an op that only moves elements, or null.
using InferenceRule = void (*)(const Node &, Inference &);
InferenceRule findMovementRule(llvm::StringRef opType);

/// The shape that all inputs of `node` broadcast to.
std::optional<Shape> broadcastInputs(const Node &node);
std::optional<Shape> broadcast(llvm::ArrayRef<int64_t> a,
                               llvm::ArrayRef<int64_t> b);

/// Which axes of its input a Reduce node reduces.
std::optional<llvm::SmallVector<bool>> getReducedAxes(const Node &node);

/// The elements of one axis that a Slice takes. `count` may be `dynamic`.
struct SliceAxis {
  int64_t start = 0, step = 1, count = dynamic;
  bool isWhole = true;
};
std::optional<llvm::SmallVector<SliceAxis>> getSliceAxes(const Node &node);

std::optional<Shape> getPermutation(const Node &node);

/// The pads of a Pad: before each axis, then after each.
std::optional<Shape> getPads(const Node &node);

/// The extents that a Shape node returns.
std::optional<Shape> getShapeSlice(const Node &node);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_IMPORT_INFER_H
