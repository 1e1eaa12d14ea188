// All that keeps a model from being compiled, in one error.

#include "Steps.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

/// A thread runs the loops of these ops for one element, so the time grows with
/// the product of their sizes.
constexpr double maxPairs = 0x1p36;

/// What keeps kernels from handling `value`; empty if nothing.
static std::string findFault(Value value) {
  auto type = dyn_cast<TensorType>(value.getType());
  if (!type || !type.hasStaticShape())
    return llvm::formatv("has no static shape: '{0}'", value.getType());
  if (llvm::is_contained(type.getShape(), 0))
    return llvm::formatv("is empty: '{0}'", type);
  if (llvm::product_of(type.getShape(), 1.0) > INT32_MAX)
    return llvm::formatv("is too large for 32-bit addressing: '{0}'", type);
  Type element = type.getElementType();
  if (element.isF32() || element.isF16() ||
      (isa<IntegerType>(element) &&
       llvm::is_contained({8U, 16U, 32U, 64U}, getStorage(type).bits)))
    return "";
  // Weights and biases are read at compile time, whatever their width.
  auto isReadOnly = [](Operation *user) {
    return isa<DequantizeOp, SupergroupOp>(user);
  };
  if (Grid::of(type) &&
      (getStorage(type).bits == 8 ||
       (isConstant(value) && getStorage(type).getMax() <= INT32_MAX &&
        llvm::all_of(value.getUsers(), isReadOnly))))
    return "";
  return llvm::formatv("holds '{0}', but kernels handle only float32, float16, "
                       "integers, booleans and 8-bit codes",
                       element);
}

static double countPairs(Operation *op) {
  auto getType = [&](unsigned operand) {
    return cast<ShapedType>(op->getOperand(operand).getType());
  };
  if (!isa<CumSumOp, ScatterOp, TopKOp>(op))
    return 0;
  return static_cast<double>(getType(0).getNumElements()) *
         (isa<ScatterOp>(op)
              ? getType(1).getNumElements()
              : getType(0).getDimSize(
                    op->getAttrOfType<IntegerAttr>("axis").getInt()));
}

namespace {
/// The first place that a cause occurs at, and how many more there are.
struct Obstacle {
  Location location;
  std::string subject;
  size_t more = 0;
};
} // namespace

LogicalResult kernel::reportObstacles(func::FuncOp function,
                                      const UnraisedNodes &unraised) {
  llvm::MapVector<std::string, Obstacle, std::map<std::string, unsigned>>
      obstacles;
  auto add = [&](Location location, const std::string &subject,
                 const std::string &cause) {
    auto [entry, isNew] = obstacles.insert({cause, {location, subject}});
    entry->second.more += !isNew;
  };
  for (BlockArgument input : function.getArguments())
    if (std::string fault = findFault(input); !fault.empty()) {
      StringAttr id = getId(input);
      add(input.getLoc(), "the model",
          "input '" + (id ? id.str() : std::to_string(input.getArgNumber())) +
              "' " + fault);
    }
  function.front().walk([&](Operation *op) {
    if (isa<KernelOpInterface, GenericOp>(op->getParentOp()) ||
        op->getParentOfType<GenericOp>() || isa<SupergroupOp>(op))
      return;
    // What follows from a bad operand would hide the causes.
    bool inherits = llvm::any_of(op->getOperands(), [](Value operand) {
      return !findFault(operand).empty();
    });
    if (auto found = unraised.find(op);
        found != unraised.end() && !found->second.empty())
      return add(op->getLoc(), describeNode(op), found->second);
    if (inherits)
      return;
    for (Value result : op->getResults())
      if (std::string fault = findFault(result); !fault.empty())
        return add(op->getLoc(), describeNode(op), "its result " + fault);
    if (countPairs(op) > maxPairs)
      add(op->getLoc(), describeNode(op),
          "it would compare or add over 2^36 pairs of elements");
  });
  if (obstacles.empty())
    return success();

  std::string text;
  for (const auto &[cause, obstacle] : obstacles)
    text += (text.empty() ? "cannot compile " : "\n  nor ") + obstacle.subject +
            (obstacle.more ? " and " + std::to_string(obstacle.more) + " more"
                           : "") +
            ": " + cause;
  return emitError(obstacles.front().second.location, text);
}
