// Makes each LSTM a DynamicQuantizeLSTM of ONNX Runtime.

#include "Placing.h"
#include "RuntimeNodes.h"
#include "WeightMatrices.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Policy/Precision.h"

namespace qfuse {
#define GEN_PASS_DEF_QUANTIZERECURRENTPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

/// An LSTM's inputs, the optional ones included. The quantized node takes the
/// scales and zero points of its two weights after them.
constexpr int64_t numInputs = 8;

namespace {
struct StoredWeight {
  Value codes, scales, zeroPoints;
};
} // namespace

static bool isFloatStack(Value weight) {
  auto type = dyn_cast<RankedTensorType>(weight.getType());
  return type && type.getRank() == 3 && type.getElementType().isF32() &&
         holdsFiniteFloats(weight);
}

/// Takes `[directions, gates, depth]` to codes of `[directions, depth, gates]`.
static StoredWeight store(OpBuilder &builder, Value weight,
                          numerics::WeightFormat format) {
  auto type = cast<RankedTensorType>(weight.getType());
  int64_t directions = type.getDimSize(0), gates = type.getDimSize(1),
          depth = type.getDimSize(2);
  std::vector<float> floats = *readFloats(weight), scales;
  std::vector<int8_t> codes;
  for (int64_t direction : llvm::seq(directions)) {
    numerics::RoundedWeight rounded =
        roundToNearest(toMatrix(ArrayRef(floats).slice(
                                    direction * gates * depth, gates * depth),
                                {gates, depth}, /*isTransposed=*/true),
                       format);
    llvm::append_range(codes, rounded.codes);
    llvm::append_range(scales, rounded.scales);
  }
  Type byte = builder.getI8Type();
  return {createCodes(builder, type.clone({directions, depth, gates}, byte),
                      codes, deriveId(weight, "_quantized")),
          createFloats(builder, type.clone({directions, gates}), scales,
                       deriveId(weight, "_scale")),
          createCodes(builder, type.clone({directions, gates}, byte),
                      std::vector<int8_t>(scales.size()),
                      deriveId(weight, "_zero_point"))};
}

/// Whether the quantized node has this attribute of an LSTM, in a form that
/// import has kept.
static bool isCarriedOver(NamedAttribute attribute) {
  return llvm::is_contained<StringRef>({"clip", "direction", "hidden_size",
                                        "input_forget", absentInputsName,
                                        absentOutputsName},
                                       attribute.getName()) &&
         !isa<UnitAttr>(attribute.getValue());
}

static void quantizeLstm(Editor editor, OpaqueOp op, int64_t minElements) {
  auto given = op->getAttrOfType<DictionaryAttr>(onnxAttributesName);
  if (!given || op.getNumOperands() < 3 || op.getNumResults() == 0)
    return;
  NamedAttrList attributes(given);
  if (auto layout = given.getAs<IntegerAttr>("layout");
      layout && layout.getValue().isZero())
    attributes.erase("layout");
  SmallVector<int64_t> absent;
  if (auto listed = given.getAs<DenseI64ArrayAttr>(absentInputsName))
    absent.assign(listed.asArrayRef());
  int64_t count = op.getNumOperands() + absent.size();
  Value weight = op.getOperand(1), recurrence = op.getOperand(2);
  auto getSize = [](Value value) {
    return cast<ShapedType>(value.getType()).getNumElements();
  };
  if (count > numInputs || (!absent.empty() && absent.front() < 3) ||
      !llvm::all_of(attributes, isCarriedOver) || !isFloatStack(weight) ||
      !isFloatStack(recurrence) ||
      getSize(weight) + getSize(recurrence) < minElements ||
      !editor.ledger.propose(EditKind::Requantizing,
                             {"quantize-recurrent", op.getResult(0), {op}},
                             "its weights are int8 with a scale per channel, "
                             "and its inputs get grids at run time"))
    return;

  OpBuilder builder(op);
  SmallVector<Value> inputs(op.getInputs());
  for (unsigned index : {1, 2}) {
    StoredWeight stored =
        store(builder, inputs[index], getUnsaturatedFormat(editor.target));
    inputs[index] = stored.codes;
    inputs.append({stored.scales, stored.zeroPoints});
  }
  llvm::append_range(absent, llvm::seq(count, numInputs));
  attributes.set(absentInputsName, builder.getDenseI64ArrayAttr(absent));
  OpaqueOp quantized =
      createNode(builder, op.getLoc(), op.getResultTypes(),
                 "com.microsoft.DynamicQuantizeLSTM", inputs, attributes);
  markAsQuantizedLayer(quantized);
  setIds(quantized, llvm::map_to_vector(op.getResults(), getId));
  editor.rewriter.replaceOp(op, quantized);
}

namespace {
struct QuantizeRecurrent final
    : EditingPass<qfuse::impl::QuantizeRecurrentPassBase<QuantizeRecurrent>> {
  using Base::Base;

  bool concerns(const Target &target) const override {
    return target.dynamicKernels;
  }
  LogicalResult edit(Editor editor) override {
    Exclusions exclusions =
        *Exclusions::find(getOperation(), exclude, /*mustMatch=*/false);
    for (OpaqueOp op : llvm::to_vector(editor.block.getOps<OpaqueOp>()))
      if (op.getOpType() == "LSTM" && !exclusions.contains(op))
        quantizeLstm(editor, op, minElements);
    return success();
  }
};
} // namespace
