// Turns the tensors and nodes of a graph into values and ops, one at a time.

#include "Importer.h"

#include "NodeAttributes.h"
#include "QOperators.h"
#include "Target/ONNX/Proto/KnownAttributes.h"
#include "Target/ONNX/Proto/ModelFile.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Subgraphs.h"
#include "Target/ONNX/Proto/Types.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Target/ONNX/Raise.h"
#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

Importer::Importer(MLIRContext *context, ModelProto &model, GraphIndex index,
                   uint64_t foldBudget)
    : builder(context), opsets(Opsets::of(model)),
      location(UnknownLoc::get(context)), model(model), index(std::move(index)),
      symbols(this->index.size()), foldBudget(foldBudget), hiddenLayers(model) {
  const GraphProto &graph = model.graph();
  for (const auto *infos : {&graph.value_info(), &graph.output()})
    for (const ValueInfoProto &info : *infos)
      if (std::optional<unsigned> tensor = this->index.find(info.name()))
        symbols[*tensor].info = &info;
  for (const ValueInfoProto &info : graph.output())
    if (std::optional<unsigned> tensor = this->index.find(info.name());
        tensor && info.has_type())
      symbols[*tensor].outputType = toFacts(info).type;
  for (const NodeProto &node : graph.node())
    if (node.input_size() > 1 &&
        llvm::is_contained(
            {"BatchNormalization", "Conv", "ConvTranspose", "Gemm", "MatMul"},
            StringRef(node.op_type())))
      weights.insert_range(llvm::drop_begin(node.input()));
  sources.reserve(graph.node_size());
}

Operation *Importer::fail(const Twine &message) {
  if (error.empty())
    error = message.str();
  return nullptr;
}

Operation *Importer::fail(const Node &node, const Twine &message) {
  return fail(describe(node.proto) + ": " + message);
}

StringAttr Importer::serialize(const google::protobuf::MessageLite &message) {
  if (message.ByteSizeLong() <= maxMessageBytes)
    return builder.getStringAttr(message.SerializeAsString());
  fail("a node or tensor that qfuse only passes through is over 2 GB");
  return builder.getStringAttr("");
}

StringRef Importer::addName(const Twine &base) {
  StringRef name = newTensorNames.make(
      base, [&](StringRef taken) { return index.find(taken).has_value(); });
  index.add(name);
  symbols.emplace_back();
  return name;
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

void Importer::defineConstant(Symbol &symbol, TensorProto &tensor) {
  if (!getBits(tensor.data_type()) || tensor.dims_size() > maxRank) {
    GraphProto holder;
    *holder.add_initializer() = tensor;
    return defineForeign(symbol, holder);
  }
  llvm::Expected<Tensor> value = Tensor::take(tensor);
  if (!value) {
    fail("tensor '" + symbol.name +
         "' is damaged: " + toString(value.takeError()));
    return;
  }
  static_cast<Facts &>(symbol) = {value->type, value->shape, std::move(*value)};
}

/// For the constants that `qfuse.constant` cannot hold.
void Importer::defineForeign(Symbol &symbol, const GraphProto &holder) {
  auto op = OpaqueOp::create(builder, builder.getUnknownLoc(),
                             toType(builder.getContext(), symbol),
                             "initializer", ValueRange(), Attribute());
  op->setDiscardableAttr(record::initializer, serialize(holder));
  setIds(op, builder.getStringAttr(symbol.name));
  symbol.ssa = op.getResult(0);
}

/// Whether an exporter has made inputs of the parameters, and not the model's
/// author of a few settings.
static bool listsAllWeights(const GraphProto &graph,
                            const DenseSet<StringRef> &inputs) {
  DenseSet<StringRef> stored, parameters;
  bool hasMatrix = false;
  for (const TensorProto &tensor : graph.initializer()) {
    stored.insert(tensor.name());
    hasMatrix |= tensor.dims_size() > 1;
  }
  // Brevitas lists these, but not the codes and scales that it adds later.
  for (const onnx::NodeProto &node : graph.node())
    if (llvm::is_contained({"BatchNormalization", "Conv", "ConvTranspose",
                            "Gemm", "LayerNormalization"},
                           node.op_type()))
      for (const std::string &input : node.input())
        if (stored.contains(input))
          parameters.insert(input);
  auto areListed = [&](const DenseSet<StringRef> &names) {
    return names.size() > 1 && llvm::set_is_subset(names, inputs);
  };
  return hasMatrix && (areListed(stored) || areListed(parameters));
}

/// From IR version 4 on, an initializer that is also an input is only a
/// default.
SmallVector<ValueInfoProto *>
Importer::importInitializers(const ImportOptions &options) {
  GraphProto &graph = *model.mutable_graph();
  llvm::DenseSet<StringRef> overridable;
  if (model.ir_version() >= 4)
    for (const ValueInfoProto &input : graph.input())
      overridable.insert(input.name());
  if (options.freezeDefaults ||
      (options.freezeWeights && listsAllWeights(graph, overridable))) {
    for (const TensorProto &tensor : graph.initializer())
      if (overridable.contains(tensor.name()))
        frozen.push_back(builder.getStringAttr(tensor.name()));
    overridable.clear();
  }

  for (TensorProto &tensor : *graph.mutable_initializer()) {
    Symbol &symbol = lookup(tensor.name());
    symbol.name = tensor.name();
    if (!overridable.contains(symbol.name)) {
      defineConstant(symbol, tensor);
      continue;
    }
    GraphProto holder;
    *holder.add_initializer() = tensor;
    defaults[symbol.name] = serialize(holder);
    if (getBits(tensor.data_type())) {
      Symbol checked{{}, symbol.name};
      defineConstant(checked, tensor);
    }
  }
  for (const onnx::SparseTensorProto &sparse : graph.sparse_initializer()) {
    Symbol &symbol = lookup(sparse.values().name());
    symbol.name = sparse.values().name();
    GraphProto holder;
    *holder.add_sparse_initializer() = sparse;
    if (overridable.contains(symbol.name))
      defaults[symbol.name] = serialize(holder);
    else
      defineForeign(symbol, holder);
  }

  SmallVector<ValueInfoProto *> inputs;
  for (ValueInfoProto &input : *graph.mutable_input()) {
    Symbol &symbol = lookup(input.name());
    symbol.name = input.name();
    if (!symbol.value && !symbol.ssa)
      inputs.push_back(&input);
  }
  return inputs;
}

bool Importer::importConstant(NodeProto &proto) {
  if (proto.attribute_size() != 1)
    return false;
  AttributeProto &attribute = *proto.mutable_attribute(0);
  Symbol &symbol = lookup(proto.output(0));
  if (attribute.name() == "value" && attribute.has_t()) {
    defineConstant(symbol, *attribute.mutable_t());
    return true;
  }

  Tensor tensor;
  if (attribute.name() == "value_float")
    tensor = Tensor::ofFloats(TensorProto::FLOAT, {}, attribute.f());
  else if (attribute.name() == "value_int")
    tensor = Tensor::ofIntegers(TensorProto::INT64, {}, attribute.i());
  else if (attribute.name() == "value_floats")
    tensor = Tensor::ofFloats(
        TensorProto::FLOAT, attribute.floats_size(),
        ArrayRef(attribute.floats().data(), attribute.floats_size()));
  else if (attribute.name() == "value_ints")
    tensor = Tensor::ofIntegers(
        TensorProto::INT64, attribute.ints_size(),
        ArrayRef(attribute.ints().data(), attribute.ints_size()));
  else
    return false;
  static_cast<Facts &>(symbol) = {tensor.type, tensor.shape, tensor};
  return true;
}

/// A large constant shares the symbol's bytes instead of copying them.
Value Importer::createConstant(Symbol &symbol, Grid grid) {
  constexpr size_t maxInlineBytes = 1024;
  auto type = cast<RankedTensorType>(toType(builder.getContext(), symbol));
  std::shared_ptr<std::string> data = symbol.value->data;
  ArrayRef<char> bytes(data->data(), data->size());
  if (!symbol.elements && bytes.size() <= maxInlineBytes)
    symbol.elements =
        DenseElementsAttr::getFromRawBuffer(getStorageType(type), bytes);
  if (!symbol.elements)
    symbol.elements = DenseResourceElementsAttr::get(
        getStorageType(type), ("tensor" + Twine(numBlobs++)).str(),
        UnmanagedAsmResourceBlob::allocateWithAlign(
            bytes, alignof(double), [data](void *, size_t, size_t) {}));
  auto op = ConstantOp::create(builder, builder.getUnknownLoc(),
                               grid ? type.clone(grid.getType()) : type,
                               symbol.elements);
  setIds(op, builder.getStringAttr(symbol.name));
  return op;
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

void Importer::bind(Symbol &symbol, Value value) {
  static_cast<Facts &>(symbol) = toFacts(value.getType());
  symbol.ssa = value;
}

Value Importer::getValue(Symbol &symbol) {
  if (symbol.ssa)
    return symbol.ssa;
  if (isFloat(symbol.type) || isInteger(symbol.type) || isFloat8(symbol.type) ||
      symbol.type == TensorProto::BOOL)
    return symbol.ssa = createConstant(symbol, Grid());
  GraphProto holder;
  symbol.value->write(*holder.add_initializer());
  defineForeign(symbol, holder);
  return symbol.ssa;
}

void Importer::settle(const Node &node, unsigned input, DataType type) {
  Symbol &symbol = getSymbol(node, input);
  if (symbol.type || !(isFloat(type) || isInteger(type)) ||
      !symbol.ssa.getDefiningOp<OpaqueOp>())
    return;
  if (DataType earlier = toFacts(symbol.ssa.getType()).type;
      earlier && earlier != type) {
    fail(node, "another node reads '" + symbol.name + "' as another type");
    return;
  }
  symbol.type = type;
  symbol.ssa.setType(toType(builder.getContext(), symbol));
  settled.push_back(&symbol);
}

Value Importer::getFloats(const Node &node, unsigned input) {
  return isFloat(node[input].type) ? getValue(getSymbol(node, input)) : Value();
}

SmallVector<Value> Importer::getAllFloats(const Node &node) {
  DataType type = 0;
  for (const Facts *input : node.inputs) {
    if (!input || (type && input->type && input->type != type))
      return {};
    type = std::max(type, input->type);
  }
  SmallVector<Value> values;
  for (unsigned input = 0; input < node.inputs.size(); ++input) {
    settle(node, input, type);
    if (!values.emplace_back(getFloats(node, input)))
      return {};
  }
  return values;
}

Grid Importer::getGrid(const Node &node, unsigned input) {
  Value value = getSymbol(node, input).ssa;
  return value ? Grid::of(value) : Grid();
}

Value Importer::getCodes(const Node &node, unsigned input, Grid grid) {
  Symbol &symbol = getSymbol(node, input);
  if (getGrid(node, input) == grid)
    return symbol.ssa;
  Value &value = codes[{&symbol, grid.getType()}];
  if (!value && symbol.isConstant())
    value = createConstant(symbol, grid);
  if (!value) {
    value = ReinterpretOp::create(builder, builder.getUnknownLoc(),
                                  grid.shapedLike(symbol.ssa), symbol.ssa);
    setIds(value.getDefiningOp(), builder.getStringAttr(symbol.name));
  }
  return value;
}

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

StringAttr Importer::makeRecord(const Node &node) {
  NodeProto kept = node.proto;
  kept.clear_name();
  kept.clear_doc_string();
  kept.clear_metadata_props();
  kept.clear_device_configurations();
  for (auto *names : {kept.mutable_input(), kept.mutable_output()})
    for (std::string &name : *names)
      if (!name.empty())
        name = record::anyName;
  return serialize(kept);
}

Operation *Importer::importOpaque(NodeProto &proto, const Node &node,
                                  Inference &inference) {
  SmallVector<Value> operands;
  for (unsigned input = 0; input < node.inputs.size(); ++input)
    if (node.has(input))
      operands.push_back(getValue(getSymbol(node, input)));
  for (const std::string &name : getCaptures(proto))
    operands.push_back(getValue(lookup(name)));

  SmallVector<Type> types;
  SmallVector<Attribute> infos;
  bool keepsInfo = false;
  for (auto [name, facts] : llvm::zip(proto.output(), inference.results)) {
    if (name.empty())
      continue;
    ValueInfoProto info;
    if (!facts.type && lookup(name).info) {
      info = *lookup(name).info;
      info.clear_name();
      facts.type = toFacts(info).type;
      keepsInfo = true;
    }
    infos.push_back(serialize(info));
    types.push_back(toType(builder.getContext(), facts));
  }

  std::string opType =
      node.isStandard()
          ? proto.op_type()
          : (proto.domain().empty() ? "ai.onnx" : proto.domain()) + "." +
                proto.op_type();
  auto op = OpaqueOp::create(builder, location, types, opType, operands,
                             makeRecord(node));
  if (node.isStandard() && operands.size() == 1)
    op.setReads(llvm::StringSwitch<std::optional<Reads>>(proto.op_type())
                    .Cases({"Shape", "Size"}, Reads::Shape)
                    .Cases({"ArgMax", "ArgMin"}, Reads::Order)
                    .Default(std::nullopt));
  if (auto [floats, quantized] = hiddenLayers.count(proto); floats || quantized)
    op->setDiscardableAttr(QFuseDialect::layersAttrName,
                           builder.getDenseI64ArrayAttr({floats, quantized}));
  if (keepsInfo)
    op->setDiscardableAttr(record::info, builder.getArrayAttr(infos));
  return op;
}

/// Infers the shapes of a new op and defines the node's outputs as its results.
void Importer::finish(const Node &node, Operation *op, Inference &inference) {
  if (failed(inferResultShapes(op)))
    return;
  SmallVector<StringAttr, 1> ids;
  for (auto [name, facts] : llvm::zip(node.proto.output(), inference.results)) {
    if (name.empty())
      continue;
    Value result = op->getResult(ids.size());
    // Keeps the arithmetic on extents within 64 bits.
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (type && llvm::any_of(type.getShape(),
                             [](int64_t extent) { return extent > maxExtent; }))
      result.setType(type.clone(Shape(type.getRank(), dynamic)));
    Symbol &symbol = lookup(name);
    bind(symbol, result);
    if (facts.isPartial) {
      symbol.value = std::move(facts.value);
      symbol.isPartial = true;
    }
    ids.push_back(builder.getStringAttr(name));
  }
  setIds(op, ids);
  if (isa<OpaqueOp, PickOp>(op) && node.isStandard())
    op->setDiscardableAttr(onnxAttributesName,
                           convertAttributes(builder, node));

  if (!node.proto.doc_string().empty() || node.proto.metadata_props_size()) {
    NodeProto notes;
    if (!node.proto.doc_string().empty())
      notes.set_doc_string(node.proto.doc_string());
    *notes.mutable_metadata_props() = node.proto.metadata_props();
    op->setDiscardableAttr(record::notes, serialize(notes));
  }
  sources[op] = {&node.proto, sources.size()};
}

/// A mask or indices that nothing reads would keep a node from being modelled.
void Importer::dropUnreadExtra(NodeProto &proto) {
  if (!isStandardDomain(proto.domain()) || proto.output_size() != 2 ||
      !hasOptionalExtra(proto.op_type()))
    return;
  // The string stays on the arena, where the index still sees it.
  if (proto.output(1).empty() || !index.isRead(*index.find(proto.output(1))))
    proto.mutable_output()->UnsafeArenaReleaseLast();
}

/// Whether the node's one result is its first input.
static bool isCopy(const Node &node, const Inference &inference) {
  if (node.getOpType() == "Dropout")
    return isFloat(node[0].type) && !inference.data.empty();
  // Exporters leave casts that change nothing around quantizers.
  if (node.getOpType() == "Cast" || node.getOpType() == "CastLike")
    return (isFloat(node[0].type) || isInteger(node[0].type)) &&
           node[0].type == inference.results[0].type;
  return node.getOpType() == "Identity" && node[0].type;
}

void Importer::importNode(NodeProto &proto) {
  Node node(proto, opsets.standard);
  if (node.isStandard() && !opsets.standard) {
    fail(node, "the model imports no opset for it");
    return;
  }
  node.hasUnknownAttribute =
      hasInferenceRule(proto.op_type()) && hasUnknownAttribute(proto);
  dropUnreadExtra(proto);
  for (std::string &name : *proto.mutable_input()) {
    Symbol *symbol = name.empty() ? nullptr : &lookup(name);
    if (symbol && symbol->name != name)
      name = symbol->name;
    node.inputs.push_back(symbol);
  }
  while (!node.inputs.empty() && !node.inputs.back())
    node.inputs.pop_back();
  for (const std::string &name : proto.output())
    if (!name.empty())
      lookup(name).name = name;
  bool hasOutputs =
      proto.output_size() && !llvm::is_contained(proto.output(), "");
  bool isSingle = hasOutputs && proto.output_size() == 1;
  if (isSingle && node.isStandard() && proto.op_type() == "Constant" &&
      importConstant(proto))
    return;

  if (std::vector<NodeProto> parts = expandQOperator(
          node, opsets, [&](const Twine &base) { return addName(base); });
      !parts.empty()) {
    for (NodeProto &part : parts)
      if (error.empty())
        importNode(madeNodes.emplace_back(std::move(part)));
    if (Value result = lookup(proto.output(0)).ssa) {
      auto quantize = result.getDefiningOp<QuantizeOp>();
      (quantize ? quantize.getInput() : result)
          .getDefiningOp()
          ->setDiscardableAttr(record::qoperator, builder.getUnitAttr());
    }
    return;
  }

  Inference inference;
  inference.results.resize(proto.output_size());
  if (node.isStandard())
    inference = infer(node);
  if (isSingle && node.isStandard()) {
    fold(node, inference.results[0], weights.contains(proto.output(0)),
         foldBudget);
    if (inference.results[0].isConstant() && !node.getMistyped()) {
      static_cast<Facts &>(lookup(proto.output(0))) = inference.results[0];
      return;
    }
    // Export may call the input after a copy that is an output of the graph, so
    // their types must agree.
    Symbol &result = lookup(proto.output(0));
    auto agrees = [&](const Symbol &symbol) {
      return !symbol.outputType || symbol.outputType == node[0].type;
    };
    if (isCopy(node, inference) && agrees(result) &&
        agrees(getSymbol(node, 0))) {
      result.original = &getSymbol(node, 0);
      return;
    }
  }

  location = NameLoc::get(builder.getStringAttr(getName(proto)));
  Operation *op = nullptr;
  if (isSingle) {
    op = importQuantization(*this, node);
    if (!op && node.isStandard() && error.empty())
      op = importLowPrecision(*this, node);
    if (!op && node.isStandard())
      op = importLayer(*this, node);
    if (!op && node.isStandard() && error.empty())
      op = importReduction(*this, node);
    if (!op && node.isStandard() && error.empty())
      op = importMath(*this, node, inference);
  }
  if (!op && hasOutputs && node.isStandard() && error.empty())
    op = importMovement(*this, node, inference);
  if (node.getMistyped())
    fail(node, "its attribute '" + node.getMistyped()->name() +
                   "' has the wrong type");
  if (error.empty())
    finish(node, op ? op : importOpaque(proto, node, inference), inference);
  while (!settled.empty())
    settled.pop_back_val()->type = 0;
}

/// A node without a name is called after its first output.
StringRef Importer::getName(const NodeProto &proto) {
  if (!proto.name().empty())
    return proto.name();
  if (!std::exchange(knowsNodeNames, true))
    for (const NodeProto &other : model.graph().node())
      nodeNames.claim(other.name());
  bool hasOutput = proto.output_size() && !proto.output(0).empty();
  return nodeNames.make(hasOutput ? proto.output(0) : proto.op_type());
}

void Importer::importNodes() {
  for (NodeProto *proto : index.getOrder()) {
    if (!error.empty())
      return;
    current = proto;
    importNode(*proto);
  }
  current = nullptr;
}

/// The dialect speaks of ops and numbered constraints, which the model's owner
/// does not know.
void Importer::report(const Diagnostic &diagnostic) {
  std::string text = diagnostic.str();
  StringRef message = text;
  if (message.starts_with("'qfuse."))
    message = message.split("' op ").second;
  if (message.starts_with("(C"))
    message = message.split(") ").second;
  SmallVector<StringAttr> names = getNodeNames(diagnostic.getLocation());
  if (current)
    fail(describe(*current) + ": " + message);
  else if (!names.empty())
    fail("node '" + names.front().getValue() + "': " + message);
  else
    fail(message);
}
