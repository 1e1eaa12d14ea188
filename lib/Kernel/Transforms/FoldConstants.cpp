// Computing at compile time what depends on constants alone.

#include "Interpreter.h"
#include "Utilities.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qfuse::kernel {
#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "qfuse/Kernel/Transforms/Passes.h.inc"
} // namespace qfuse::kernel

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;
using Index = SmallVector<int64_t>;

/// A result that is larger than its operands is stored only up to so many
/// elements, and a kernel is run only for so many scalar ops.
constexpr int64_t maxGrownElements = 1 << 20, maxSteps = int64_t{1} << 30;

static Table readTable(ConstantOp constant) {
  Table table{Index(constant.getType().getShape())};
  if (std::optional floats = readFloats(constant))
    for (float element : *floats)
      table.elements.push_back(toScalar(element));
  else
    table.elements = *readIntegers(constant);
  return table;
}

static Value writeTable(Operation *before, Value like,
                        ArrayRef<Scalar> elements) {
  OpBuilder builder(before);
  auto type = cast<RankedTensorType>(like.getType());
  if (isa<FloatType>(type.getElementType()))
    return createConstant(builder, before->getLoc(), type,
                          llvm::map_to_vector(elements, toFloat));
  return createConstant(builder, before->getLoc(), type, elements);
}

/// Calls `visit` with each index of `shape`, in row-major order.
static void forEachIndex(ArrayRef<int64_t> shape,
                         function_ref<void(ArrayRef<int64_t>)> visit) {
  Index index(shape.size());
  for (int64_t count = llvm::product_of(shape); count > 0; --count) {
    visit(index);
    for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
      if (++index[axis] < shape[axis])
        break;
      index[axis] = 0;
    }
  }
}

/// Gives the elements of each result at one index.
using Formula = std::function<void(ArrayRef<int64_t>, MutableArrayRef<Scalar>)>;

/// `source` changes the result's index into the input's, and says which input.
static Formula makeMove(ArrayRef<Table> tables,
                        std::function<size_t(Index &)> source) {
  return [=, source = std::move(source)](ArrayRef<int64_t> at,
                                         MutableArrayRef<Scalar> results) {
    Index index(at);
    results[0] = tables[source(index)].read(index);
  };
}

static Formula run(Operation *kernel, ArrayRef<Table> tables) {
  bool isMap = isa<MapOp>(kernel);
  std::optional<Interpreter> interpreter = Interpreter::create(
      kernel->getRegion(0).front(), isMap ? ArrayRef<Table>() : tables);
  if (!interpreter ||
      interpreter->getSteps() * cast<ShapedType>(kernel->getResult(0).getType())
                                    .getNumElements() >
          maxSteps)
    return {};
  return [=](ArrayRef<int64_t> index, MutableArrayRef<Scalar> results) mutable {
    Index arguments(isMap ? ArrayRef<int64_t>() : index);
    for (const Table &extra : isMap ? tables : ArrayRef<Table>())
      arguments.push_back(extra.read(index));
    interpreter->run(arguments, results);
  };
}

static Formula getFormula(Operation *op, ArrayRef<Table> tables) {
  return TypeSwitch<Operation *, Formula>(op)
      .Case([&](TransposeOp transpose) {
        return makeMove(tables,
                        [order = invertPermutationVector(
                             transpose.getPermutation())](Index &index) {
                          index = applyPermutation(index, order);
                          return 0;
                        });
      })
      .Case([&](kernel::GatherOp gather) {
        return makeMove(tables, [=](Index &index) mutable {
          for (auto [axis, at] : llvm::enumerate(index))
            if (ArrayRef<int64_t> list = gather.getIndicesAlong(axis);
                !list.empty())
              at = list[at];
          return 0;
        });
      })
      .Case([&](ConcatOp concat) {
        return makeMove(
            tables, [tables, axis = concat.getAxis()](Index &index) {
              size_t input = 0;
              for (; index[axis] >= tables[input].shape[axis]; ++input)
                index[axis] -= tables[input].shape[axis];
              return input;
            });
      })
      .Default([&](Operation *kernel) { return run(kernel, tables); });
}

void kernel::evaluate(Operation *op) {
  if (!isa<ConcatOp, GenericOp, kernel::GatherOp, MapOp, ReinterpretOp,
           ReshapeOp, TransposeOp>(op) ||
      !llvm::all_of(op->getOperands(), [](Value operand) {
        return operand.getDefiningOp<ConstantOp>() && isConstant(operand);
      }))
    return;
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (isa<ReinterpretOp, ReshapeOp>(op)) {
    OpBuilder builder(op);
    SmallVector<char> scratch;
    op->replaceAllUsesWith(ConstantOp::create(
        builder, op->getLoc(), type,
        op->getOperand(0).getDefiningOp<ConstantOp>().getBytes(scratch)));
    return op->erase();
  }
  int64_t given = 0;
  for (Type operand : op->getOperandTypes())
    given += cast<ShapedType>(operand).getNumElements();
  if (type.getNumElements() > std::max(given, maxGrownElements))
    return;
  auto tables = llvm::map_to_vector<1>(op->getOperands(), [](Value operand) {
    return readTable(operand.getDefiningOp<ConstantOp>());
  });
  Formula formula = getFormula(op, tables);
  if (!formula)
    return;
  SmallVector<Scalar> elements(op->getNumResults());
  SmallVector<std::vector<Scalar>> results(op->getNumResults());
  forEachIndex(type.getShape(), [&](ArrayRef<int64_t> index) {
    formula(index, elements);
    for (auto [result, element] : llvm::zip_equal(results, elements))
      result.push_back(element);
  });
  for (auto [old, result] : llvm::zip_equal(op->getResults(), results))
    old.replaceAllUsesWith(writeTable(op, old, result));
  op->erase();
}

void kernel::foldConstants(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(body))
    evaluate(&op);
}

namespace {
struct FoldConstants final
    : kernel::BlockPass<kernel::impl::FoldConstantsPassBase<FoldConstants>,
                        kernel::foldConstants> {};
} // namespace
