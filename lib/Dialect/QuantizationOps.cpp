// Constants, and the ops that move between floats and codes.

#include "mlir/IR/DialectResourceBlobManager.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Ops.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace qfuse;

/// Larger constants become blobs, which are neither hashed nor printed inline.
constexpr size_t maxInlineBytes = 1024;

static size_t getElementBytes(ShapedType type) {
  return llvm::divideCeil(type.getElementTypeBitWidth(), 8);
}

void ConstantOp::build(OpBuilder &builder, OperationState &state,
                       RankedTensorType type, ArrayRef<char> bytes) {
  ShapedType stored = getStorageType(type);
  if (bytes.size() <= maxInlineBytes)
    return build(builder, state, type,
                 DenseElementsAttr::getFromRawBuffer(stored, bytes));
  // MLIR makes equal names unique by counting up, which is quadratic.
  std::string name =
      "blob_" +
      llvm::utohexstr(llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size())));
  build(builder, state, type,
        DenseResourceElementsAttr::get(
            stored, name,
            HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes,
                                                          alignof(double))));
}

ArrayRef<char> ConstantOp::getBytes(SmallVectorImpl<char> &scratch) {
  return qfuse::getBytes(getValue(), scratch);
}

LogicalResult ConstantOp::verify() {
  ShapedType type = getValue().getShapedType();
  if (type != getStorageType(getType()))
    return emitOpError("(C1) needs a value of type ")
           << getStorageType(getType());
  if (isa<DenseElementsAttr>(getValue()))
    return success();
  auto blob = dyn_cast<DenseResourceElementsAttr>(getValue());
  if (!blob)
    return emitOpError("needs a dense value");
  size_t expected = type.getNumElements() * getElementBytes(type);
  if (!isElided(blob) && blob.getData().size() != expected)
    return emitOpError("(C2) needs a blob of ")
           << expected << " bytes, but has " << blob.getData().size();
  return success();
}

LogicalResult ReinterpretOp::verify() {
  if (getStorageType(getInput().getType()).getElementType() !=
      getStorageType(getType()).getElementType())
    return emitOpError("(C1) cannot change the storage type");
  return success();
}
