// The weight is `code[row, column] * scale[row]`, which smoothing may have made
// `table[row, column] / factor[column]`. So the lookup gathers codes and
// scales, and multiplies them and the factors.

#include "TiedTables.h"

#include "mlir/IR/IRMapping.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Target/ONNX/OpTable.h"

using namespace mlir;
using namespace qfuse;

/// The elements of the product's weight, in the table's order.
template <typename Element>
static std::vector<Element> toRows(MatMulOp product,
                                   std::vector<Element> weight) {
  if (product.getTransposeWeight())
    return weight;
  size_t rows = product.getWeight().getType().getDimSize(1),
         columns = weight.size() / rows;
  std::vector<Element> table(weight.size());
  for (size_t column = 0; column < columns; ++column)
    for (size_t row = 0; row < rows; ++row)
      table[row * columns + column] = weight[column * rows + row];
  return table;
}

ConstantOp qfuse::getTable(PickOp op) {
  auto table = op->getOperand(0).getDefiningOp<ConstantOp>();
  auto result = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  bool picksRows =
      isLookup(op) && table && result && result.getElementType().isF32() &&
      table.getType().getRank() == 2 && table.getType().getNumElements() > 0 &&
      !op.getResultAxis(0) && op.getSourceIndices(1).empty() &&
      op.getResultAxis(1) == result.getRank() - 1;
  return picksRows ? table : ConstantOp();
}

SmallVector<TiedTable, 1> qfuse::findTiedTables(Block &block) {
  using Extents = std::pair<int64_t, int64_t>;
  DenseMap<Extents, SmallVector<MatMulOp, 1>> products;
  for (MatMulOp op : block.getOps<MatMulOp>())
    if (auto weight = op.getWeight().getDefiningOp<ConstantOp>();
        weight && weight.getType().getRank() == 2)
      products[{weight.getType().getDimSize(!op.getTransposeWeight()),
                weight.getType().getDimSize(op.getTransposeWeight())}]
          .push_back(op);

  SmallVector<TiedTable, 1> ties;
  for (PickOp lookup : block.getOps<PickOp>()) {
    ConstantOp table = getTable(lookup);
    if (!table)
      continue;
    ArrayRef<int64_t> shape = table.getType().getShape();
    // The head of a language model is its last layer of that shape.
    if (auto found = products.find({shape[0], shape[1]});
        found != products.end())
      if (MatMulOp head = found->second.back();
          std::optional weight = readFloats(head.getWeight()))
        if (toRows(head, std::move(*weight)) == readFloats(table))
          ties.push_back({lookup, head});
  }
  return ties;
}

/// For each column, the factor that takes the weight nearest to the table.
static std::vector<float> fitFactors(ArrayRef<float> table,
                                     ArrayRef<float> weight, size_t columns) {
  std::vector<double> products(columns), squares(columns);
  for (size_t i = 0; i < table.size(); ++i) {
    products[i % columns] += table[i] * weight[i];
    squares[i % columns] += weight[i] * weight[i];
  }
  std::vector<float> factors;
  for (auto [product, square] : llvm::zip_equal(products, squares))
    factors.push_back(square > 0 ? product / square : 1);
  return factors;
}

void qfuse::shareCodes(Editor editor, TiedTable tie) {
  auto [lookup, product] = tie;
  auto source = product.getWeight().getDefiningOp<DequantizeOp>();
  Grid grid = getSourceGrid(product.getWeight());
  Value result = lookup->getResult(0);
  if (!grid || grid.getStorage().bits != 8 ||
      grid.getAxis().value_or(!product.getTransposeWeight()) !=
          !product.getTransposeWeight() ||
      !llvm::all_of(
          grid.getChannels(),
          [](numerics::Quantizer row) { return row.zeroPoint == 0; }) ||
      !editor.ledger.propose(
          EditKind::Requantizing, {"quantize-table", result, {lookup}},
          "the table shares the codes of " + describe(product)))
    return;

  ConstantOp table = getTable(lookup);
  int64_t rows = table.getType().getDimSize(0),
          columns = table.getType().getDimSize(1);
  auto type = cast<RankedTensorType>(result.getType());
  OpBuilder builder(lookup);
  Location nowhere = builder.getUnknownLoc();
  auto name = [&](Operation *op, StringRef suffix) {
    setIds(op, deriveId(result, suffix));
    return op->getResult(0);
  };
  auto gather = [&](Value from, Type picked, StringRef suffix) {
    IRMapping mapping;
    mapping.map(table.getResult(), from);
    Operation *op = builder.clone(*lookup, mapping);
    op->getResult(0).setType(picked);
    return name(op, suffix);
  };

  Grid unit = Grid::perTensor(builder.getContext(), {grid.getStorage()});
  ConstantOp codes =
      createConstant(builder, nowhere, unit.shapedLike(table),
                     toRows(product, *readCodes(source.getInput())));
  setIds(codes, product.getTransposeWeight() ? getId(source.getInput())
                                             : getId(table));
  Value steps = name(
      DequantizeOp::create(builder, nowhere, type,
                           gather(codes, unit.shapedLike(result), "_codes")),
      "_steps");

  std::vector<float> scales;
  for (int64_t row : llvm::seq(rows))
    scales.push_back(grid.getChannel(row % grid.getNumChannels()).scale);
  SmallVector<int64_t> shape(type.getShape());
  shape.back() = 1;
  Value picked = gather(
      name(createConstant(builder, nowhere, type.clone({rows, 1}), scales),
           "_all_scales"),
      type.clone(shape), "_scales");
  picked.getDefiningOp()->setLoc(nowhere);

  Value factors = name(
      createConstant(builder, nowhere, type.clone(columns),
                     fitFactors(*readFloats(table),
                                toRows(product, *readFloats(source)), columns)),
      "_factors");
  Value scaled =
      name(MulOp::create(builder, nowhere, type, steps, picked), "_scaled");
  auto values = MulOp::create(builder, nowhere, type, scaled, factors);
  setIds(values, getId(result));
  lookup->replaceAllUsesWith(values);
  lookup.erase();
}
