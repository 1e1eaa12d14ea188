// The conversions between upstream's casts and those of qfuse.

#ifndef QFUSE_CONVERSION_QUANT_PASSES_H
#define QFUSE_CONVERSION_QUANT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qfuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qfuse/Conversion/Quant/Passes.h.inc"

} // namespace qfuse

#endif // QFUSE_CONVERSION_QUANT_PASSES_H
