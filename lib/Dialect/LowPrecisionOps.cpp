// Integers in blocks and 8-bit floats: their verifiers, and their values.

#include "Shapes.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/LowPrecision.h"

using namespace mlir;
using namespace qfuse;

LogicalResult DequantizeBlocksOp::verify() {
  Shape blocks(getCodes().getType().getShape());
  if (getAxis() >= blocks.size())
    return emitOpError("(C1) has no axis ") << getAxis();
  blocks[getAxis()] = llvm::divideCeil(blocks[getAxis()], getBlockSize());
  if (getScales().getType().getShape() != ArrayRef(blocks))
    return emitOpError("(C2) needs scales of the shape [") << blocks << "]";
  if (getZeroPoints() &&
      getZeroPoints().getType() != getCodes().getType().clone(blocks))
    return emitOpError("(C3) needs zero points of type ")
           << getCodes().getType().clone(blocks);
  return success();
}

template <typename CastOp>
static LogicalResult verifyFloat8Cast(CastOp op) {
  if (failed(verifyCompatibleShape(op.getInput().getType(), op.getType())))
    return op.emitOpError("(C1) cannot change the shape");
  std::optional<uint64_t> axis = op.getAxis();
  ArrayRef<int64_t> scales = op.getScale().getType().getShape();
  Shape shape = getShapeOr(op.getInput(), 0);
  bool fits = axis ? scales.size() == 1 && *axis < shape.size() &&
                         agree(shape[*axis], scales.front())
                   : scales.empty();
  if (!fits)
    return op.emitOpError(
        "(C2) needs one scale, or one for each index of its axis");
  return success();
}

LogicalResult QuantizeFloat8Op::verify() { return verifyFloat8Cast(*this); }

LogicalResult DequantizeFloat8Op::verify() { return verifyFloat8Cast(*this); }

bool qfuse::isLowPrecisionWeight(Operation *op) {
  return isLowPrecisionDequantize(op) &&
         llvm::all_of(op->getOperands(), isConstant);
}

static std::optional<std::vector<float>> readBlocks(DequantizeBlocksOp op) {
  std::optional codes = readIntegers(op.getCodes());
  std::optional scales = readFloats(op.getScales());
  if (!codes || !scales)
    return std::nullopt;
  std::optional zeroPoints = op.getZeroPoints()
                                 ? readIntegers(op.getZeroPoints())
                                 : std::vector<int64_t>(scales->size());
  if (!zeroPoints)
    return std::nullopt;
  ArrayRef<int64_t> shape = op.getType().getShape();
  size_t extent = shape[op.getAxis()],
         blocks = llvm::divideCeil(extent, op.getBlockSize());
  std::vector<float> floats(codes->size());
  forEachRun(shape, op.getAxis(), [&](size_t begin, size_t end, size_t index) {
    size_t run = end - begin, outer = begin / run / extent;
    size_t entry = (outer * blocks + index / op.getBlockSize()) * run;
    for (size_t i = begin; i < end; ++i, ++entry)
      floats[i] = ((*codes)[i] - (*zeroPoints)[entry]) * (*scales)[entry];
  });
  return floats;
}

std::optional<std::vector<float>> qfuse::readFloat8Codes(ConstantOp codes) {
  if (!codes || isElided(codes.getValue()))
    return std::nullopt;
  auto type = cast<FloatType>(codes.getType().getElementType());
  std::array<float, 256> values{};
  for (auto [bits, value] : llvm::enumerate(values))
    value = APFloat(type.getFloatSemantics(), APInt(8, bits)).convertToFloat();
  SmallVector<char> scratch;
  ArrayRef<char> bytes = codes.getBytes(scratch);
  std::vector<float> floats(bytes.size());
  llvm::transform(bytes, floats.begin(),
                  [&](uint8_t bits) { return values[bits]; });
  return floats;
}

static std::optional<std::vector<float>> readFloat8(DequantizeFloat8Op op) {
  std::optional floats =
      readFloat8Codes(op.getInput().getDefiningOp<ConstantOp>());
  std::optional scales = readFloats(op.getScale());
  if (!floats || !scales)
    return std::nullopt;
  forEachRun(op.getInput().getType().getShape(), op.getAxis(),
             [&](size_t begin, size_t end, size_t index) {
               for (size_t i = begin; i < end; ++i)
                 (*floats)[i] *= (*scales)[index];
             });
  return floats;
}

std::optional<std::vector<float>> qfuse::readLowPrecision(Operation *op) {
  auto blocks = dyn_cast<DequantizeBlocksOp>(op);
  std::optional floats =
      blocks ? readBlocks(blocks) : readFloat8(cast<DequantizeFloat8Op>(op));
  if (Type type = getElementTypeOrSelf(op->getResult(0));
      floats && !type.isF32())
    for (float &element : *floats)
      element = roundTo(type, element);
  return floats;
}
