// Puts weights in blocks, and FP8 quantizers, in the form that a target takes.

#include "Editor.h"
#include "Shields.h"
#include "WeightMatrices.h"
#include "qfuse/Analysis/Formats.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/LowPrecision.h"
#include "qfuse/Policy/Precision.h"

namespace qfuse {
#define GEN_PASS_DEF_CONVERTFORMATSPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using numerics::RoundedWeight;
using numerics::WeightFormat;

constexpr StringLiteral rule = "convert-weight";

/// The same values as signed codes, with the summed axis first. Zero points
/// that are all 0 are left out.
static RoundedWeight readSigned(BlockedWeight weight) {
  DequantizeBlocksOp op = weight.source;
  auto storage = cast<IntegerType>(op.getCodes().getType().getElementType());
  int64_t shift = storage.isUnsigned() ? 1 << (storage.getWidth() - 1) : 0;
  auto orient = [&]<typename Element>(const std::vector<Element> &elements,
                                      Value like) {
    return weight.isTransposed
               ? permuteElements<Element>(
                     elements, cast<ShapedType>(like.getType()).getShape(),
                     {1, 0})
               : elements;
  };
  auto toSigned = [&](ArrayRef<int64_t> integers) {
    std::vector<int8_t> codes;
    for (int64_t integer : integers)
      codes.push_back(static_cast<int8_t>(integer - shift));
    return codes;
  };
  RoundedWeight result{
      {storage.getWidth() == 4 ? WeightFormat::Int4 : WeightFormat::Int8,
       op.getBlockSize()},
      orient(toSigned(*readIntegers(op.getCodes())), op.getCodes()),
      orient(*readFloats(op.getScales()), op.getScales())};
  result.zeroPoints = orient(
      toSigned(op.getZeroPoints() ? *readIntegers(op.getZeroPoints())
                                  : std::vector<int64_t>(result.scales.size())),
      op.getScales());
  if (llvm::all_of(result.zeroPoints, std::logical_not()))
    result.zeroPoints.clear();
  return result;
}

/// For a target that takes positive scales and no zero point.
static void makeSymmetric(Editor editor, MatMulOp layer, BlockedWeight weight) {
  DequantizeBlocksOp op = weight.source;
  int64_t depth = op.getType().getDimSize(op.getAxis());
  bool isInt4 = op.getCodes().getType().getElementTypeBitWidth() == 4;
  StringRef type = isInt4 ? "int4" : "int8";
  auto sizes = editor.target.blockSizes.find(type.str());
  if (sizes == editor.target.blockSizes.end())
    return;
  bool keepsScales =
      hasPositiveScales(op) &&
      (!sizes->second.empty() || std::cmp_less_equal(depth, op.getBlockSize()));
  if (keepsScales && isSymmetric(op))
    return;

  Site site{rule, layer, {layer}};
  RoundedWeight stored = readSigned(weight);
  if (keepsScales && stored.zeroPoints.empty()) {
    if (editor.ledger.propose(EditKind::Exact, site,
                              "its codes are signed, with no zero point"))
      setBlocks(layer, stored, depth);
    return;
  }
  WeightFormat format = fitScales(stored.format, op);
  if (!editor.target.fusesBlocks(type, format.blockSize))
    format.blockSize = sizes->second.empty() ? 0 : sizes->second.front();
  numerics::WeightMatrix matrix = toMatrix(
      *readLowPrecision(op), op.getType().getShape(), weight.isTransposed);
  if (!llvm::all_of(matrix.values, [](float x) { return std::isfinite(x); }))
    return editor.ledger.refuse(site, "its weight is not all finite");
  if (editor.ledger.propose(EditKind::Requantizing, site,
                            "its weight is rounded anew, to symmetric " +
                                describe(format)))
    setBlocks(layer, roundToNearest(matrix, format), depth);
}

static void convertWeight(Editor editor, MatMulOp layer, BlockedWeight weight) {
  DequantizeBlocksOp op = weight.source;
  if (editor.target.symmetricWeights)
    return makeSymmetric(editor, layer, weight);
  if (editor.target.isOnnxRuntime() && weight.isTransposed &&
      editor.ledger.propose(EditKind::Exact, {rule, layer, {layer}},
                            "its weight is stored with the summed axis first, "
                            "as the runtime's kernel needs it"))
    setBlocks(layer, readSigned(weight), op.getType().getDimSize(op.getAxis()));
}

static void shieldClampBefore(Editor editor, QuantizeFloat8Op op) {
  if (ClampOp clamp = findClampBefore(op);
      clamp &&
      editor.ledger.propose(EditKind::Exact, {"shield", op, {clamp, op}},
                            "a LeakyRelu of slope 1 keeps the runtime from "
                            "deleting the Relu or Clip before FP8"))
    putShield(op.getInputMutable());
}

static void shieldClampAfter(Editor editor, MatMulOp layer) {
  if (ClampOp clamp = findClampAfter(layer);
      clamp && BlockedWeight::of(layer) &&
      editor.ledger.propose(EditKind::Exact, {"shield", layer, {layer, clamp}},
                            "a LeakyRelu of slope 1 before the Relu or Clip "
                            "lets the runtime fuse the weight"))
    putShield(clamp.getInputMutable());
}

namespace {
struct ConvertFormats final
    : EditingPass<qfuse::impl::ConvertFormatsPassBase<ConvertFormats>> {
  using Base::Base;

  LogicalResult edit(Editor editor) override {
    for (MatMulOp layer : editor.block.getOps<MatMulOp>())
      if (std::optional<BlockedWeight> weight = BlockedWeight::of(layer))
        convertWeight(editor, layer, *weight);
    if (!editor.target.allows("shield"))
      return success();
    for (QuantizeFloat8Op op : editor.block.getOps<QuantizeFloat8Op>())
      shieldClampBefore(editor, op);
    for (MatMulOp layer : editor.block.getOps<MatMulOp>())
      shieldClampAfter(editor, layer);
    return success();
  }
};
} // namespace
