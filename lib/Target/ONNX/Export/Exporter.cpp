// Which tensor of the file each value becomes, and the constants they share.

#include "Exporter.h"

#include "Target/ONNX/Proto/ModelFile.h"
#include "Target/ONNX/Proto/Node.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Target/ONNX/OpTable.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

LogicalResult onnxio::readRecord(Attribute record,
                                 google::protobuf::MessageLite &message) {
  auto bytes = dyn_cast_if_present<StringAttr>(record);
  if (!record || (bytes && parseMessage(bytes.getValue(), message)))
    return success();
  return emitError(UnknownLoc::get(record.getContext()))
         << "an attribute that should hold an " << message.GetTypeName()
         << " is damaged";
}

InFlightDiagnostic onnxio::emitNodeError(Operation *op) {
  InFlightDiagnostic error = emitError(op->getLoc(), "cannot write ");
  SmallVector<StringAttr> names = getNodeNames(op->getLoc());
  if (names.empty())
    error << op->getName();
  else
    error << "node '" << names.front().getValue() << "'";
  return std::move(error) << ": ";
}

static StringRef getName(Value value) {
  StringAttr id = getId(value);
  return id ? id.getValue() : "";
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

void Exporter::inlineOps(Block &block, std::vector<Operation *> &ops) {
  auto alias = [&](ValueRange values, ValueRange sources) {
    for (auto [value, source] : llvm::zip_equal(values, sources)) {
      Value resolved = resolve(source);
      aliases[value] = resolved;
    }
  };
  for (Operation &op : block.without_terminator()) {
    if (auto group = dyn_cast<SupergroupOp>(op)) {
      alias(group.getBody()->getArguments(), group.getInputs());
      inlineOps(*group.getBody(), ops);
      alias(group.getResults(), group.getBody()->back().getOperands());
    } else if (isa<ReinterpretOp>(op)) {
      alias(op.getResults(), op.getOperands());
    } else if (isa<QuantizeOp, DequantizeOp>(op)) {
      Value input = op.getOperand(0), result = op.getResult(0);
      auto [first, isNew] = casts.try_emplace(
          {resolve(input), input.getType(), result.getType(), getId(result)},
          result);
      if (isNew)
        ops.push_back(&op);
      else
        alias(result, first->second);
    } else if (!isa<ConstantOp>(op)) {
      ops.push_back(&op);
    }
  }
}

/// The importer may make one op of an op without an integer form and the casts
/// around it, which is then written as adjacent nodes. Writing them so at once
/// keeps a second run from changing the order.
void Exporter::gatherCasts(Block &body, std::vector<Operation *> &ops) {
  auto getCasts = [&](Operation *op) -> SmallVector<Value> {
    auto commuting = dyn_cast<CommutingOpInterface>(op);
    if (!commuting)
      return {};
    SmallVector<Value> casts;
    for (OpOperand *use : commuting.getDataOperands()) {
      auto dequantize = resolve(use->get()).getDefiningOp<DequantizeOp>();
      if (!dequantize ||
          opsets.hasIntegerForm(getCommutingOpType(commuting),
                                Grid::of(dequantize.getInput()).getStorage()))
        return {};
      casts.push_back(dequantize);
    }
    return casts;
  };
  auto centres = llvm::filter_to_vector(
      ops, [&](Operation *op) { return !getCasts(op).empty(); });
  if (centres.empty())
    return;

  DenseMap<Value, SmallVector<Operation *, 1>> readers;
  DenseMap<Operation *, std::pair<size_t, size_t>> places;
  ops.push_back(body.getTerminator());
  for (auto [index, op] : llvm::enumerate(ops)) {
    places[op] = {index, 0};
    for (Value operand : op->getOperands())
      readers[resolve(operand)].push_back(op);
  }
  ops.pop_back();
  for (Operation *op : centres) {
    SmallVector<Operation *> run;
    Grids grids;
    for (Value floats : getCasts(op)) {
      run.push_back(readers[floats].size() == 1 ? floats.getDefiningOp()
                                                : nullptr);
      grids.push_back(Grid::of(floats.getDefiningOp()->getOperand(0)));
    }
    FailureOr<Grids> results =
        getResultGrids(cast<CommutingOpInterface>(op), grids);
    if (failed(results))
      continue;
    run.push_back(op);
    for (auto [result, grid] : llvm::zip_equal(op->getResults(), *results))
      for (Operation *reader : readers[result])
        run.push_back(readers[result].size() == 1 && isa<QuantizeOp>(reader) &&
                              Grid::of(reader->getResult(0)) == grid
                          ? reader
                          : nullptr);
    if (llvm::is_contained(run, nullptr))
      continue;
    size_t index = places[op].first;
    for (auto [rank, member] : llvm::enumerate(run))
      places[member] = {index, rank};
  }
  std::ranges::sort(ops, {}, [&](Operation *op) { return places.at(op); });
}

std::vector<Operation *> Exporter::flatten(Block &body, ValueRange probes) {
  std::vector<Operation *> ops, live;
  inlineOps(body, ops);
  readValues.reserve(ops.size());
  auto read = [&](Operation *op) {
    for (Value operand : op->getOperands())
      readValues.insert(resolve(operand));
  };
  read(body.getTerminator());
  for (Value probe : probes)
    readValues.insert(resolve(probe));
  for (Operation *op : llvm::reverse(ops)) {
    auto opaque = dyn_cast<OpaqueOp>(op);
    if (llvm::any_of(op->getResults(),
                     [&](Value result) { return isRead(result); }) ||
        (opaque && opaque.isCustom())) {
      read(op);
      live.push_back(op);
    }
  }
  std::ranges::reverse(live);
  gatherCasts(body, live);
  for (Operation *op : live)
    if (isLookup(op) && op->getNumOperands() > 0)
      if (auto table = resolve(op->getOperand(0)).getDefiningOp<ConstantOp>();
          table && table.getType().getRank() == 2)
        tables.insert(table);
  slots.reserve(live.size());
  return live;
}

static bool isTransposeOf(StringRef a, StringRef b, size_t rows,
                          size_t columns) {
  size_t width = a.size() / rows / columns;
  for (size_t row = 0; row < rows; ++row)
    for (size_t column = 0; column < columns; ++column)
      if (a.substr((row * columns + column) * width, width) !=
          b.substr((column * rows + row) * width, width))
        return false;
  return true;
}

/// Import folds the Transpose by which a layer reads an embedding table.
/// Writing it again keeps the file from holding the table twice. Returns no
/// slot for any other constant.
Slot Exporter::transposeTable(ConstantOp op) {
  constexpr int64_t minElements = 4096;
  RankedTensorType type = op.getType();
  DataType element = getDataType(type);
  if (type.getRank() != 2 || type.getNumElements() < minElements ||
      tables.contains(op) || getBits(element) < 8 ||
      (opsets.floatMoves && isInteger(element)))
    return Slot::None;
  int64_t rows = type.getDimSize(0), columns = type.getDimSize(1);
  for (auto table : llvm::map_range(tables, llvm::CastTo<ConstantOp>)) {
    if (getDataType(table.getType()) != element ||
        table.getType().getShape() != ArrayRef({columns, rows}) ||
        !isTransposeOf(getBytes(op), getBytes(table), rows, columns))
      continue;
    Slot source = getSlot(table),
         slot = writer.addTensor(getName(op), "constant");
    addAttribute(writer.addNode("Transpose", source, slot), "perm",
                 ArrayRef<int64_t>{1, 0});
    return slot;
  }
  return Slot::None;
}

Slot Exporter::getSlot(Value value) {
  value = resolve(value);
  if (Slot known = slots.lookup(value); known != Slot::None)
    return known;
  Operation *op = value.getDefiningOp();
  Slot transposed = isa_and_present<ConstantOp>(op)
                        ? transposeTable(cast<ConstantOp>(op))
                        : Slot::None;
  Slot &slot = slots[value] = transposed;
  if (slot != Slot::None)
    return slot;
  if (auto constant = dyn_cast_if_present<ConstantOp>(op))
    return slot =
               getConstant(getName(value), getDataType(value.getType()),
                           constant.getType().getShape(), getBytes(constant));
  return slot = writer.addTensor(getName(value),
                                 op ? op->getName().stripDialect() : "input");
}

Slots Exporter::getSlots(ValueRange values) {
  return llvm::map_to_vector<4>(values,
                                [&](Value value) { return getSlot(value); });
}

void Exporter::addOutput(Value value, StringRef name) {
  Slot source = getSlot(value);
  writer.keep(source);
  if (writer.require(source, name))
    return;
  Slot slot = writer.addTensor(name);
  writer.require(slot, name);
  writer.keep(slot);
  // An Identity of a constant would be folded on the way back in.
  if (auto constant = resolve(value).getDefiningOp<ConstantOp>())
    writeTensor(getDataType(value.getType()), constant.getType().getShape(),
                getBytes(constant), writer.define(slot));
  else
    copies.emplace_back(source, slot);
}

void Exporter::finishOutputs() {
  for (auto [source, output] : copies)
    writer.addNode("Identity", source, output);
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

StringRef Exporter::getBytes(ConstantOp op) {
  SmallVector<char> scratch;
  ArrayRef<char> bytes = op.getBytes(scratch);
  StringRef view(bytes.data(), bytes.size());
  return scratch.empty() ? view : save(view);
}

Slot Exporter::addConstant(Slot base, StringRef suffix, const Tensor &tensor) {
  Slot slot = writer.deriveTensor(base, suffix);
  tensor.write(writer.define(slot));
  return slot;
}

Slot Exporter::getConstant(StringRef name, DataType type,
                           ArrayRef<int64_t> shape, StringRef bytes) {
  // Passes may give thousands of folded copies one name.
  constexpr size_t maxCompared = 8;
  SmallVector<Constant, 1> &namesakes = constants[name];
  for (const Constant &other : namesakes)
    if (other.type == type && ArrayRef(other.shape) == shape &&
        (other.bytes.data() == bytes.data() || other.bytes == bytes))
      return other.slot;
  Slot slot = writer.addTensor(name, "constant");
  writeTensor(type, shape, bytes, writer.define(slot));
  if (namesakes.size() < maxCompared)
    namesakes.push_back({slot, type, Shape(shape), bytes});
  return slot;
}

LogicalResult Exporter::define(Slot slot, Attribute holder) {
  GraphProto graph;
  if (failed(readRecord(holder, graph)))
    return failure();
  for (const TensorProto &tensor : graph.initializer())
    writer.define(slot) = tensor;
  for (const onnx::SparseTensorProto &sparse : graph.sparse_initializer())
    writer.defineSparse(slot) = sparse;
  return success();
}

Slot Exporter::getParameters(Grid grid, DataType type, Slot codes) {
  Slot &slot = parameters[{grid.getType(), type}];
  if (slot != Slot::None)
    return slot;
  Tensor tensor = Tensor::zeros(
      type, grid.isPerTensor() ? Shape() : Shape(1, grid.getNumChannels()));
  for (auto [index, channel] : llvm::enumerate(grid.getChannels())) {
    if (isFloat(type))
      tensor.setFloat(index, channel.scale);
    else
      tensor.setInteger(index, channel.zeroPoint);
  }
  return slot = addConstant(codes, isFloat(type) ? "_scale" : "_zero_point",
                            tensor);
}
