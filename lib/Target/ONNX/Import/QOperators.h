// Spells QLinearConv and its kin as DequantizeLinear, float op, QuantizeLinear.

#ifndef QFUSE_LIB_TARGET_ONNX_IMPORT_QOPERATORS_H
#define QFUSE_LIB_TARGET_ONNX_IMPORT_QOPERATORS_H

#include "Target/ONNX/Proto/Node.h"
#include "Target/ONNX/Proto/Opsets.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace qfuse::onnxio {

/// The standard nodes that replace `node`, in order; none if it is not such an
/// op, or cannot be spelled so. `addName` makes the name of a new tensor.
std::vector<NodeProto> expandQOperator(
    const Node &node, const Opsets &opsets,
    llvm::function_ref<llvm::StringRef(const llvm::Twine &)> addName);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_IMPORT_QOPERATORS_H
