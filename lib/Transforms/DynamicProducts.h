// Products whose input gets its grid at run time, as ONNX Runtime fuses them.

#ifndef QFUSE_LIB_TRANSFORMS_DYNAMICPRODUCTS_H
#define QFUSE_LIB_TRANSFORMS_DYNAMICPRODUCTS_H

#include "qfuse/Dialect/Ops.h"
#include "qfuse/Numerics/WeightRounding.h"

namespace qfuse {

/// Replaces `layer` by DynamicQuantizeLinear, MatMulInteger, a cast and a
/// product with the scales. `weight` is symmetric int8 per channel. The layer
/// is left without readers.
void makeDynamic(MatMulOp layer, numerics::RoundedWeight weight);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_DYNAMICPRODUCTS_H
