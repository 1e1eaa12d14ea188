// The one table of ONNX's names for the ops of the dialect.

#include "qfuse/Target/ONNX/OpTable.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;

/// Where two types share a function, the one for booleans comes first.
static constexpr std::pair<StringLiteral, MathKind> mathNodes[] = {
    {"Abs", MathKind::Abs},
    {"Acos", MathKind::Acos},
    {"Acosh", MathKind::Acosh},
    {"Add", MathKind::Add},
    {"And", MathKind::And},
    {"Asin", MathKind::Asin},
    {"Asinh", MathKind::Asinh},
    {"Atan", MathKind::Atan},
    {"Atanh", MathKind::Atanh},
    {"BitwiseAnd", MathKind::And},
    {"Cast", MathKind::Cast},
    {"Ceil", MathKind::Ceil},
    {"Cos", MathKind::Cos},
    {"Cosh", MathKind::Cosh},
    {"Div", MathKind::Div},
    {"Equal", MathKind::Equal},
    {"Erf", MathKind::Erf},
    {"Exp", MathKind::Exp},
    {"Floor", MathKind::Floor},
    {"Greater", MathKind::Greater},
    {"GreaterOrEqual", MathKind::GreaterEqual},
    {"IsNaN", MathKind::IsNaN},
    {"Less", MathKind::Less},
    {"LessOrEqual", MathKind::LessEqual},
    {"Log", MathKind::Log},
    {"Max", MathKind::Max},
    {"Min", MathKind::Min},
    {"Mul", MathKind::Mul},
    {"Neg", MathKind::Neg},
    {"Not", MathKind::Not},
    {"BitwiseNot", MathKind::Not},
    {"Or", MathKind::Or},
    {"BitwiseOr", MathKind::Or},
    {"Pow", MathKind::Pow},
    {"Reciprocal", MathKind::Reciprocal},
    {"Round", MathKind::Round},
    {"Sin", MathKind::Sin},
    {"Sinh", MathKind::Sinh},
    {"Sqrt", MathKind::Sqrt},
    {"Sub", MathKind::Sub},
    {"Tan", MathKind::Tan},
    {"Where", MathKind::Select},
    {"Xor", MathKind::Xor},
    {"BitwiseXor", MathKind::Xor},
};

static constexpr std::pair<StringLiteral, ReduceKind> reduceNodes[] = {
    {"ArgMax", ReduceKind::ArgMax}, {"ArgMax", ReduceKind::LastArgMax},
    {"ArgMin", ReduceKind::ArgMin}, {"ArgMin", ReduceKind::LastArgMin},
    {"ReduceMax", ReduceKind::Max}, {"ReduceMean", ReduceKind::Mean},
    {"ReduceMin", ReduceKind::Min}, {"ReduceProd", ReduceKind::Product},
    {"ReduceSum", ReduceKind::Sum},
};

template <typename Kind>
static std::optional<Kind>
findKind(ArrayRef<std::pair<StringLiteral, Kind>> table, StringRef opType) {
  for (auto [name, kind] : table)
    if (name == opType)
      return kind;
  return std::nullopt;
}

std::optional<MathKind> qfuse::findMathKind(StringRef opType) {
  return findKind<MathKind>(mathNodes, opType);
}

std::optional<ReduceKind> qfuse::findReduceKind(StringRef opType) {
  return findKind<ReduceKind>(reduceNodes, opType);
}

static StringRef getNodeType(MathOp op) {
  using enum MathKind;
  if (op.getKind() == Mod || op.getKind() == Rem)
    return "Mod";
  if (op.getKind() == ShiftLeft || op.getKind() == ShiftRight)
    return "BitShift";
  StringRef found;
  for (auto [name, kind] : mathNodes)
    if (kind == op.getKind() &&
        (found.empty() || !op.getType().getElementType().isInteger(1)))
      found = name;
  return found;
}

static StringRef getNodeType(NormalizeOp op) {
  if (std::optional<uint64_t> groups = op.getGroups())
    return std::cmp_equal(*groups, op.getType().getDimSize(1))
               ? "InstanceNormalization"
               : "GroupNormalization";
  if (op.getNorm().isSoftmax())
    return "Softmax";
  return op.getNorm().getKind() == NormKind::RMS ? "RMSNormalization"
                                                 : "LayerNormalization";
}

static StringRef getNodeType(MatMulOp op) {
  bool isPlain = !op.getBias() && !op.getTransposeInput() &&
                 !op.getTransposeWeight() && op.getAlpha().isExactlyValue(1) &&
                 op.getBeta().isExactlyValue(1);
  return isPlain ? "MatMul" : "Gemm";
}

static StringRef getNodeType(ReduceOp op) {
  return llvm::find_if(
             reduceNodes,
             [&](const auto &entry) { return entry.second == op.getKind(); })
      ->first;
}

static StringRef getNodeType(ClampOp op) {
  return op.getBounds().low == 0 && !op.getMax() ? "Relu" : "Clip";
}

StringRef qfuse::getOnnxOpType(Operation *op) {
  if (!op)
    return {};
  return TypeSwitch<Operation *, StringRef>(op)
      .Case<OpaqueOp, PickOp>([](auto node) { return node.getOpType(); })
      .Case<ClampOp, MathOp, MatMulOp, NormalizeOp, ReduceOp>(
          [](auto own) { return getNodeType(own); })
      .Case([](AddOp) { return "Add"; })
      .Case([](AvgPoolOp) { return "AveragePool"; })
      .Case([](BatchNormOp) { return "BatchNormalization"; })
      .Case([](ConcatOp) { return "Concat"; })
      .Case([](ConvOp) { return "Conv"; })
      .Case([](ConvTransposeOp) { return "ConvTranspose"; })
      .Case([](CumSumOp) { return "CumSum"; })
      .Case<DequantizeOp, DequantizeBlocksOp, DequantizeFloat8Op>(
          [](auto) { return "DequantizeLinear"; })
      .Case([](DivOp) { return "Div"; })
      .Case([](GeluOp) { return "Gelu"; })
      .Case([](GlobalAvgPoolOp) { return "GlobalAveragePool"; })
      .Case([](HardSigmoidOp) { return "HardSigmoid"; })
      .Case([](HardSwishOp) { return "HardSwish"; })
      .Case([](LeakyReluOp) { return "LeakyRelu"; })
      .Case([](MaxPoolOp) { return "MaxPool"; })
      .Case([](MulOp) { return "Mul"; })
      .Case([](PadOp) { return "Pad"; })
      .Case<QuantizeOp, QuantizeFloat8Op>([](auto) { return "QuantizeLinear"; })
      .Case([](ReshapeOp) { return "Reshape"; })
      .Case([](SigmoidOp) { return "Sigmoid"; })
      .Case([](SiluOp) { return "Mul"; })
      .Case([](SplitOp) { return "Split"; })
      .Case([](SubOp) { return "Sub"; })
      .Case([](TanhOp) { return "Tanh"; })
      .Case([](TopKOp) { return "TopK"; })
      .Case([](TransposeOp) { return "Transpose"; })
      .Default(StringRef());
}

bool qfuse::isRandom(Operation *op) {
  StringRef type = getOnnxOpType(op);
  return type.starts_with("Random") ||
         llvm::is_contained({"Bernoulli", "Dropout", "Multinomial"}, type);
}

bool qfuse::isDiscontinuous(Operation *op) {
  return llvm::is_contained({"ArgMax", "ArgMin", "Ceil", "Floor", "Hardmax",
                             "NonMaxSuppression", "NonZero", "Round", "Sign",
                             "TopK", "Unique"},
                            getOnnxOpType(op));
}

bool qfuse::isLookup(Operation *op) { return getOnnxOpType(op) == "Gather"; }

bool qfuse::keepsElements(Operation *op) {
  return llvm::is_contained({"Cast", "Reshape", "Squeeze", "Unsqueeze"},
                            getOnnxOpType(op));
}

bool qfuse::isOpaqueQuantize(Operation *op) {
  return isa<OpaqueOp>(op) && getOnnxOpType(op).contains("Quantize");
}

bool qfuse::isOpaqueDequantize(Operation *op) {
  return isa<OpaqueOp>(op) && getOnnxOpType(op).contains("Dequantize");
}
