// From a module to a model: its opsets, inputs and outputs.

#include "qfuse/Target/ONNX/Export.h"

#include "Exporter.h"
#include "Target/ONNX/Proto/ModelFile.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

/// For a module that did not come from ONNX.
constexpr int64_t defaultOpset = 21, defaultIrVersion = 10;

/// Quantization came with opset 10, so an older model that has gained some
/// moves there. Only the ops below were spelled otherwise, or may hold some
/// that were.
static FailureOr<int64_t> admitQuantization(int64_t opset,
                                            ArrayRef<Operation *> ops) {
  if (opset >= 10 ||
      llvm::none_of(ops, llvm::IsaPred<QuantizeOp, DequantizeOp>))
    return opset;
  for (Operation *op : ops) {
    auto opaque = dyn_cast<OpaqueOp>(op);
    StringRef opType = opaque ? opaque.getOpType() : getCommutingOpType(op);
    if (llvm::is_contained({"BatchNormalization", "If", "Loop", "Scan", "Slice",
                            "TopK", "Upsample"},
                           opType) ||
        (opaque && opType == "Dropout"))
      return emitNodeError(op)
             << "quantization needs opset 10, where " << opType
             << " is not as in the model's opset " << opset
             << "; import the model with --min-opset=13";
  }
  return 10;
}

static LogicalResult setVersions(ModuleOp module, ArrayRef<Operation *> ops,
                                 ModelProto &model) {
  auto stated = module->getAttrOfType<IntegerAttr>(record::opset);
  // A model may import only other domains.
  if (stated || model.opset_import().empty()) {
    FailureOr<int64_t> opset = stated ? stated.getInt() : defaultOpset;
    // ONNX Runtime's domain has quantizers at any opset.
    if (!Opsets::of(model).hasMicrosoft)
      opset = admitQuantization(*opset, ops);
    if (failed(opset))
      return failure();
    // "ai.onnx" is the same domain, but ONNX's checker goes by the spelling.
    if (llvm::none_of(model.opset_import(), [](const auto &import) {
          return import.domain().empty();
        }))
      model.add_opset_import()->set_domain("");
    for (onnx::OperatorSetIdProto &import : *model.mutable_opset_import())
      if (isStandardDomain(import.domain()))
        import.set_version(*opset);
  }
  // Before IR version 4, each initializer had to be an input too.
  model.set_ir_version(model.has_ir_version()
                           ? std::max<int64_t>(model.ir_version(), 4)
                           : defaultIrVersion);
  if (model.graph().name().empty())
    model.mutable_graph()->set_name("main");
  return success();
}

/// Fills the declaration of an argument or result, and returns its name.
static FailureOr<StringRef> declare(DictionaryAttr attributes, Type type,
                                    const Twine &fallback,
                                    ValueInfoProto &info) {
  Attribute stated = attributes ? attributes.get(record::info) : Attribute();
  if (!stated)
    info = toValueInfo(type);
  if (failed(readRecord(stated, info)))
    return failure();
  auto id = attributes ? attributes.getAs<StringAttr>(QFuseDialect::idAttrName)
                       : StringAttr();
  info.set_name(id && !id.empty() ? id.str() : fallback.str());
  return StringRef(info.name());
}

static LogicalResult declareAll(func::FuncOp function, ValueRange probes,
                                Exporter &exporter, GraphProto &graph) {
  llvm::DenseMap<StringRef, Slot> named;
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    FailureOr<StringRef> name =
        declare(function.getArgAttrDict(index), argument.getType(),
                "input" + Twine(index), *graph.add_input());
    if (failed(name))
      return failure();
    Slot slot = exporter.getSlot(argument);
    if (!named.try_emplace(*name, slot).second)
      return emitError(function.getLoc())
             << "two inputs are named '" << *name << "'";
    exporter.writer.require(slot, *name);
    exporter.writer.keep(slot);
    if (failed(exporter.define(
            slot, function.getArgAttr(index, record::initializer))))
      return failure();
  }
  for (auto [index, value] :
       llvm::enumerate(function.front().getTerminator()->getOperands())) {
    FailureOr<StringRef> name =
        declare(function.getResultAttrDict(index), value.getType(),
                "output" + Twine(index), *graph.add_output());
    if (failed(name))
      return failure();
    Slot slot = exporter.getSlot(value);
    auto [other, isNew] = named.try_emplace(*name, slot);
    if (other->second != slot)
      return emitError(function.getLoc())
             << "two different tensors are named '" << *name << "'";
    if (isNew)
      exporter.addOutput(value, *name);
  }
  for (auto [index, value] : llvm::enumerate(probes))
    exporter.addOutput(value, *declare({}, value.getType(),
                                       "qfuse.probe." + Twine(index),
                                       *graph.add_output()));
  return success();
}

static LogicalResult buildModel(ModuleOp module, ValueRange probes,
                                ModelProto &model) {
  auto functions = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(functions) ||
      !(*functions.begin()).getBody().hasOneBlock())
    return emitError(module.getLoc(),
                     "an ONNX model is one function with one block");
  func::FuncOp function = *functions.begin();
  if (failed(checkNotElided(module)))
    return failure();
  if (failed(readRecord(module->getAttr(record::model), model)))
    return failure();
  GraphProto &graph = *model.mutable_graph();
  graph.clear_node();
  graph.clear_value_info();

  Exporter exporter(graph);
  std::vector<Operation *> ops = exporter.flatten(function.front(), probes);
  if (failed(setVersions(module, ops, model)) ||
      failed(declareAll(function, probes, exporter, graph)))
    return failure();
  for (Operation *op : llvm::make_filter_range(ops, isAddedNode))
    importDomain(cast<OpaqueOp>(op), model);
  exporter.opsets = Opsets::of(model);
  exporter.opsets.floatMoves = module->hasAttr(record::floatMoves);
  for (Operation *op : ops)
    if (failed(exportOp(exporter, op)))
      return failure();
  exporter.finishOutputs();
  exporter.writer.finish();
  return success();
}

static LogicalResult
exportModel(ModuleOp module, ValueRange probes,
            function_ref<llvm::Error(ModelProto &)> write) {
  google::protobuf::Arena arena;
  auto &model = *google::protobuf::Arena::CreateMessage<ModelProto>(&arena);
  if (failed(buildModel(module, probes, model)))
    return failure();
  if (llvm::Error error = write(model))
    return emitError(module.getLoc(), toString(std::move(error)));
  return success();
}

LogicalResult qfuse::exportOnnx(ModuleOp module, raw_ostream &os) {
  return exportModel(module, {},
                     [&](ModelProto &model) { return writeModel(model, os); });
}

LogicalResult qfuse::exportOnnxFile(ModuleOp module, StringRef path,
                                    ValueRange probes) {
  return exportModel(module, probes, [&](ModelProto &model) {
    return writeModelFile(model, path);
  });
}
