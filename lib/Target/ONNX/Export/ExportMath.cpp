// Elementwise functions, reductions and norms. A norm that the model's opset
// has no node for is spelled out.

#include "Exporter.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "qfuse/Target/ONNX/OpTable.h"
#include "llvm/ADT/TypeSwitch.h"

#include <set>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

namespace {
/// Writes a chain of nodes, of which the last gives the op's result.
class MathWriter {
public:
  MathWriter(Exporter &exporter, Operation *op, Slots inputs, Slot output)
      : exporter(exporter), op(op), inputs(std::move(inputs)), output(output),
        opset(exporter.opsets.standard),
        type(getDataType(op->getResult(0).getType())) {}

  NodeProto *write(MathOp math);
  NodeProto *write(CumSumOp sum);
  NodeProto *write(ReduceOp reduce);
  NodeProto *write(NormAttr norm, std::optional<uint64_t> groups);

private:
  /// Adds a node. Its result is the op's if `isLast`.
  Slot add(StringRef opType, ArrayRef<Slot> operands, bool isLast = false);
  Slot addReduction(StringRef opType, Slot input, ArrayRef<int64_t> axes,
                    bool isLast = false);
  Slot getList(ArrayRef<int64_t> values, StringRef suffix);
  Slot getNumbers(float value, ArrayRef<int64_t> shape = {});
  /// `axes`, or the same ones as the file counted them.
  Shape spell(ArrayRef<int64_t> axes) const;
  NodeProto *writeSoftmax(NormAttr norm);
  NodeProto *spellOutNorm(NormAttr norm);
  NodeProto *spellOutGroups(NormAttr norm, int64_t groups);
  RankedTensorType getInputType() const {
    return cast<RankedTensorType>(op->getOperand(0).getType());
  }

  Exporter &exporter;
  Operation *op;
  Slots inputs;
  Slot output;
  int64_t opset;
  DataType type;
  NodeProto *last = nullptr;
};
} // namespace

Slot MathWriter::add(StringRef opType, ArrayRef<Slot> operands, bool isLast) {
  Slot result = isLast ? output
                       : exporter.writer.deriveTensor(
                             output, exporter.save("_" + opType.lower()));
  last = &exporter.writer.addNode(opType, operands, result);
  return result;
}

Slot MathWriter::getList(ArrayRef<int64_t> values, StringRef suffix) {
  return exporter.addConstant(
      output, suffix,
      Tensor::ofIntegers(TensorProto::INT64, std::ssize(values), values));
}

Slot MathWriter::getNumbers(float value, ArrayRef<int64_t> shape) {
  return exporter.addConstant(
      output, "_constant",
      Tensor::ofFloats(type, shape,
                       std::vector<float>(multiply(shape), value)));
}

Shape MathWriter::spell(ArrayRef<int64_t> axes) const {
  auto given = op->getAttrOfType<DenseI64ArrayAttr>(record::axes);
  auto normalize = [&](ArrayRef<int64_t> list) {
    std::set<int64_t> all;
    for (int64_t axis : list)
      all.insert(axis < 0 ? axis + getInputType().getRank() : axis);
    return all;
  };
  return Shape(given && normalize(given) == normalize(axes) ? given.asArrayRef()
                                                            : axes);
}

Slot MathWriter::addReduction(StringRef opType, Slot input,
                              ArrayRef<int64_t> axes, bool isLast) {
  if (opset >= (opType == "ReduceSum" ? 13 : 18))
    return add(opType, {input, getList(axes, "_axes")}, isLast);
  Slot result = add(opType, input, isLast);
  addAttribute(*last, "axes", axes);
  return result;
}

NodeProto *MathWriter::write(MathOp math) {
  add(getOnnxOpType(op), inputs, /*isLast=*/true);
  MathKind kind = math.getKind();
  if (kind == MathKind::Cast)
    addAttribute(*last, "to", int64_t{type});
  if (kind == MathKind::Rem)
    addAttribute(*last, "fmod", int64_t{1});
  if (kind == MathKind::ShiftLeft || kind == MathKind::ShiftRight)
    addAttribute(*last, "direction",
                 StringRef(kind == MathKind::ShiftLeft ? "LEFT" : "RIGHT"));
  if (kind != MathKind::Mod || !isFloat(type))
    return last;
  emitNodeError(op) << "Mod takes the sign of its divisor only for integers";
  return nullptr;
}

NodeProto *MathWriter::write(CumSumOp sum) {
  Slot axis = exporter.addConstant(
      output, "_axis",
      Tensor::ofIntegers(TensorProto::INT64, {},
                         static_cast<int64_t>(sum.getAxis())));
  add(getOnnxOpType(op), {inputs[0], axis}, /*isLast=*/true);
  addAttribute(*last, "exclusive", int64_t{sum.getExclusive()});
  addAttribute(*last, "reverse", int64_t{sum.getReverse()});
  return last;
}

NodeProto *MathWriter::write(ReduceOp reduce) {
  if (reduce.getAxes().empty()) {
    add("Identity", inputs, /*isLast=*/true);
    return last;
  }
  if (!reduce.givesIndex()) {
    addReduction(getOnnxOpType(op), inputs[0], spell(reduce.getAxes()),
                 /*isLast=*/true);
  } else {
    add(getOnnxOpType(op), inputs, /*isLast=*/true);
    addAttribute(*last, "axis", reduce.getAxes().front());
    if (reduce.getKind() >= ReduceKind::LastArgMax)
      addAttribute(*last, "select_last_index", int64_t{1});
  }
  addAttribute(*last, "keepdims", int64_t{!reduce.getDropAxes()});
  return last;
}

static Shape getAxes(NormAttr norm) {
  return llvm::to_vector<4>(
      llvm::seq_inclusive<int64_t>(norm.getFirst(), norm.getLast()));
}

NodeProto *MathWriter::writeSoftmax(NormAttr norm) {
  bool isLast = norm.getKind() == NormKind::Softmax;
  int64_t rank = getInputType().getRank(), first = norm.getFirst();
  Slot result = Slot::None;
  // Before opset 13, the node takes all axes from its own on.
  if (norm.getLast() == (opset >= 13 ? first : rank - 1)) {
    result = add("Softmax", inputs[0], isLast);
    addAttribute(*last, "axis", spell(opset >= 11 ? first - rank : first)[0]);
  } else {
    Slot peak = addReduction("ReduceMax", inputs[0], getAxes(norm));
    Slot powers = add("Exp", add("Sub", {inputs[0], peak}));
    result =
        add("Div", {powers, addReduction("ReduceSum", powers, getAxes(norm))},
            isLast);
  }
  if (!isLast)
    add("Where", {add("IsNaN", result), getNumbers(0), result},
        /*isLast=*/true);
  return last;
}

NodeProto *MathWriter::spellOutNorm(NormAttr norm) {
  Slot x = inputs[0];
  if (norm.getKind() == NormKind::Layer)
    x = add("Sub", {x, addReduction("ReduceMean", x, getAxes(norm))});
  // ONNX Runtime fuses this spelling of the square.
  Slot mean =
      addReduction("ReduceMean", add("Pow", {x, getNumbers(2)}), getAxes(norm));
  Slot root =
      add("Sqrt", add("Add", {mean, getNumbers(norm.getEpsilonValue())}));
  x = add("Div", {x, root}, inputs.size() == 1);
  for (size_t input = 1; input < inputs.size(); ++input)
    x = add(input == 1 ? "Mul" : "Add", {x, inputs[input]},
            input + 1 == inputs.size());
  return last;
}

NodeProto *MathWriter::spellOutGroups(NormAttr norm, int64_t groups) {
  RankedTensorType input = getInputType();
  Slot x = add("Reshape", {inputs[0], getList({0, groups, -1}, "_groups")});
  x = add("InstanceNormalization",
          {x, getNumbers(1, groups), getNumbers(0, groups)});
  addAttribute(*last, "epsilon", static_cast<float>(norm.getEpsilonValue()));
  x = add("Reshape", {x, add("Shape", inputs[0])}, inputs.size() == 1);
  Shape along(input.getRank() - 1, 1);
  along.front() = input.getDimSize(1);
  for (size_t own = 1; own < inputs.size(); ++own)
    x = add(own == 1 ? "Mul" : "Add",
            {x, add("Reshape", {inputs[own], getList(along, "_channels")})},
            own + 1 == inputs.size());
  return last;
}

NodeProto *MathWriter::write(NormAttr norm, std::optional<uint64_t> groups) {
  if (norm.isSoftmax())
    return writeSoftmax(norm);
  RankedTensorType input = getInputType();
  StringRef opType = isa<NormalizeOp>(op) ? getOnnxOpType(op) : "";
  bool isRms = norm.getKind() == NormKind::RMS,
       isInstance = opType == "InstanceNormalization";
  if (groups && (inputs.size() != 3 || input.getRank() < 3 ||
                 (!isInstance && opset < 21)))
    return spellOutGroups(norm, *groups);
  if (!groups && (opType.empty() || opset < (isRms ? 23 : 17) ||
                  norm.getLast() + 1 != input.getRank() || inputs.size() == 1 ||
                  (isRms && inputs.size() == 3)))
    return spellOutNorm(norm);
  add(opType, inputs, /*isLast=*/true);
  if (!groups)
    addAttribute(*last, "axis", spell(norm.getFirst() - input.getRank())[0]);
  addAttribute(*last, "epsilon", static_cast<float>(norm.getEpsilonValue()));
  if (groups && !isInstance)
    addAttribute(*last, "num_groups", static_cast<int64_t>(*groups));
  return last;
}

NodeProto *onnxio::exportMath(Exporter &exporter, Operation *op, Slots inputs,
                              Slot output) {
  MathWriter writer(exporter, op, std::move(inputs), output);
  return llvm::TypeSwitch<Operation *, NodeProto *>(op)
      .Case<CumSumOp, MathOp, ReduceOp>(
          [&](auto own) { return writer.write(own); })
      .Case([&](NormalizeOp norm) {
        return writer.write(norm.getNorm(), norm.getGroups());
      })
      .Default([&](Operation *) {
        return writer.write(
            op->getAttrOfType<NormAttr>(QFuseDialect::normAttrName),
            std::nullopt);
      });
}
