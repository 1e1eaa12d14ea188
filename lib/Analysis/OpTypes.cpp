// Naming ops as a recipe does, and matching its supergroups.

#include "OpTypes.h"

#include "qfuse/Analysis/Plan.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Target/ONNX/OpTable.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;

std::string qfuse::getOpType(Operation *op) {
  StringRef known = getOnnxOpType(op);
  std::string type =
      (known.empty() ? op->getName().stripDialect() : known).lower();
  llvm::erase(type, '_');
  return type;
}

StringRef qfuse::getParameterName(OpOperand &operand) {
  static constexpr StringLiteral names[] = {"", "weight", "bias",
                                            "running_mean", "running_var"};
  Operation *op = operand.getOwner();
  std::string type = getOpType(op);
  unsigned index = operand.getOperandNumber();
  if (llvm::is_contained({"gru", "lstm", "rnn"}, StringRef(type)))
    return index == 1 || index == 2 ? "weight" : index == 3 ? "bias" : "";
  bool hasParameters = isa<WeightedOpInterface>(op) ||
                       StringRef(type).ends_with("normalization");
  return hasParameters && index < std::size(names) ? names[index] : "";
}

static Operation *getOnlyReader(Operation *op) {
  auto readers =
      llvm::make_filter_range(op->getUsers(), std::not_fn(readsOnlyShape));
  return !readers.empty() && llvm::all_equal(readers) ? *readers.begin()
                                                      : nullptr;
}

static bool isOneOf(Operation *op, ArrayRef<StringRef> types) {
  return op && llvm::is_contained(types, getOpType(op));
}

/// Adds the only reader of the last op, if it is of one of these types.
static bool extend(Fused &fused, ArrayRef<StringRef> types) {
  Operation *reader = getOnlyReader(fused.ops.back());
  if (!isOneOf(reader, types))
    return false;
  fused.ops.push_back(reader);
  return true;
}

/// The same for a reader with a constant operand, which it returns.
static OpOperand *extendByConstant(Fused &fused, StringRef type) {
  Operation *reader = getOnlyReader(fused.ops.back());
  if (isOneOf(reader, type))
    for (OpOperand &operand : reader->getOpOperands())
      if (isConstant(operand.get())) {
        fused.ops.push_back(reader);
        return &operand;
      }
  return nullptr;
}

/// aimet-onnx fuses nothing with these, since its hardware does not.
static bool isDepthwiseOr3D(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<ConvOp, ConvTransposeOp>([](auto conv) {
        return conv.getWindow().getRank() == 3 ||
               (conv.getGroups() > 1 &&
                conv.getWeight().getType().getDimSize(1) == 1);
      })
      .Default(false);
}

static std::optional<Fused> matchChain(Operation *head,
                                       ArrayRef<std::string> types) {
  if (getOpType(head) != types.front() || isDepthwiseOr3D(head))
    return std::nullopt;
  Fused fused{{head}};
  // A batch norm that is not there any more has been folded.
  for (StringRef type : types.drop_front())
    if (!extend(fused, type) && type != "batchnormalization")
      return std::nullopt;
  return fused;
}

/// `x / sqrt(mean(x * x) + epsilon) * gamma + beta`, from the square on. It is
/// a layer norm if `x` is some `y - mean(y)`.
static std::optional<Fused> matchNorm(Operation *square,
                                      const Recipe::Patterns &patterns) {
  const StringRef means[] = {"reducemean", "globalaveragepool"};
  Fused fused{{square}, /*ownsConstants=*/true};
  if (!isOneOf(square, {"pow", "mul"}) || !extend(fused, means) ||
      !extend(fused, {"add"}) || !extend(fused, {"sqrt"}) ||
      !extend(fused, {"div", "reciprocal"}))
    return std::nullopt;
  Value x = square->getOperand(0);
  if (fused.ops.back()->getOperand(0) != x && !extend(fused, {"mul"}))
    return std::nullopt;

  auto centred = x.getDefiningOp<SubOp>();
  Operation *mean = centred ? centred.getRhs().getDefiningOp() : nullptr;
  if (patterns.layerNorm && isOneOf(mean, means))
    fused.ops.insert(fused.ops.begin(), {mean, centred});
  else if (!patterns.rmsNorm)
    return std::nullopt;
  fused.weight = extendByConstant(fused, "mul");
  extendByConstant(fused, "add");
  return fused;
}

SmallVector<Fused> qfuse::findFused(Block &block, const Recipe &recipe) {
  const Recipe::Patterns &patterns = recipe.patterns;
  SmallVector<Fused> matches;
  auto add = [&](std::optional<Fused> fused) {
    if (fused)
      matches.push_back(std::move(*fused));
  };
  for (Operation &op : block) {
    for (ArrayRef<std::string> chain : recipe.supergroups)
      add(matchChain(&op, chain));
    add(matchNorm(&op, patterns));

    Fused pair{{&op}, /*ownsConstants=*/true};
    if (patterns.matMulAdd && isOneOf(&op, {"matmul"}) &&
        extendByConstant(pair, "add"))
      add(pair);
    if (patterns.maskedSoftmax && isOneOf(&op, {"add", "where"}) &&
        extend(pair, {"softmax"}))
      add(pair);
  }
  return matches;
}
