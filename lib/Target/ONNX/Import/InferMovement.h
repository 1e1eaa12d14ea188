// What the rules for ops that move elements share.

#ifndef QFUSE_LIB_TARGET_ONNX_IMPORT_INFERMOVEMENT_H
#define QFUSE_LIB_TARGET_ONNX_IMPORT_INFERMOVEMENT_H

#include "Infer.h"

namespace qfuse::onnxio {

/// The most indices that a `pick` lists for one axis.
inline constexpr int64_t maxIndices = 16384;

/// `a / b`, if that is known and whole.
int64_t divide(int64_t a, int64_t b);

/// Says that the results are elements of input 0. Returns its shape, or null.
const Shape *pickFromInput(const Node &node, Inference &out, bool all);

/// Starts from a result that is the input, and returns its shape.
Shape &copyAxes(const Shape &input, Inference &out);

/// Says that `count` elements are picked along an axis, the `i`th from
/// `source(i)`. Fails for a long list, which is not worth its memory.
bool listIndices(unsigned axis, int64_t count,
                 llvm::function_ref<int64_t(int64_t)> source, Inference &out);

/// `axes` counted from the front, if they exist and differ. No axes stand for
/// the first `count`.
std::optional<Shape> normalizeAxesOr(const std::optional<Shape> &axes,
                                     size_t rank, size_t count);

void inferResize(const Node &node, Inference &out);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_IMPORT_INFERMOVEMENT_H
