// From the bytes of a model to a verified module.

#include "qfuse/Target/ONNX/Import.h"

#include "Importer.h"
#include "RaiseOpset.h"
#include "StandardForms.h"
#include "Target/ONNX/Proto/ModelFile.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Target/ONNX/Export.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

static llvm::Error checkOpset(const ModelProto &model) {
  if (model.opset_import().empty())
    return refuse("the model names no opset; it may be truncated, or older "
                  "than ONNX 1.0");
  int64_t opset = Opsets::of(model).standard;
  if (opset == 0 || (oldestOpset <= opset && opset <= newestOpset))
    return llvm::Error::success();
  return refuse("the model has opset " + Twine(opset) + ", but qfuse reads " +
                Twine(oldestOpset) + " to " + Twine(newestOpset) +
                "; convert it with onnx.version_converter");
}

static llvm::Error fixShape(ValueInfoProto &input, ArrayRef<int64_t> shape) {
  Facts stated = toFacts(input);
  auto fail = [&](const Twine &why) {
    return refuse("cannot set the shape of input '" + input.name() +
                  "': " + why);
  };
  if (!stated.type)
    return fail("it is not a tensor of numbers");
  if (multiply(shape) == dynamic || multiply(shape) > maxExtent)
    return fail("an extent is negative or too large");
  if (stated.shape && stated.shape->size() != shape.size())
    return fail("it has " + Twine(stated.shape->size()) + " axes, not " +
                Twine(shape.size()));
  onnx::TensorShapeProto &fixed =
      *input.mutable_type()->mutable_tensor_type()->mutable_shape();
  fixed.clear_dim();
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    int64_t own = stated.shape ? (*stated.shape)[axis] : dynamic;
    if (own != dynamic && own != extent)
      return fail("the model fixes axis " + Twine(axis) + " at " + Twine(own));
    fixed.add_dim()->set_dim_value(extent);
  }
  return llvm::Error::success();
}

static llvm::Error fixShapes(ArrayRef<ValueInfoProto *> inputs,
                             const ImportOptions &options) {
  for (const auto &[name, shape] : options.inputShapes) {
    const auto *input = llvm::find_if(
        inputs, [&](ValueInfoProto *info) { return info->name() == name; });
    if (input == inputs.end())
      return refuse("the model has no input named '" + name + "'");
    if (llvm::Error error = fixShape(**input, shape))
      return error;
  }
  return llvm::Error::success();
}

/// The attributes of an argument or result.
static DictionaryAttr declare(Builder &builder, ValueInfoProto info, Type type,
                              StringAttr initializer = {}) {
  NamedAttrList attributes;
  attributes.set(QFuseDialect::idAttrName, builder.getStringAttr(info.name()));
  info.clear_name();
  std::string bytes = info.SerializeAsString();
  if (bytes != toValueInfo(type).SerializeAsString())
    attributes.set(record::info, builder.getStringAttr(bytes));
  if (initializer)
    attributes.set(record::initializer, initializer);
  return attributes.getDictionary(builder.getContext());
}

/// Standard ops have no effects, but nothing is known of the others.
static void eraseUnread(Importer &importer, Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (!op.use_empty() || isa<func::ReturnOp>(op))
      continue;
    const NodeProto *node = importer.getSource(&op).node;
    if (!isa<OpaqueOp>(op) || !node || isStandardDomain(node->domain()))
      op.erase();
  }
}

static LogicalResult importGraph(Importer &importer, ModuleOp module,
                                 const GraphProto &graph,
                                 const ImportOptions &options) {
  OpBuilder &builder = importer.builder;
  builder.setInsertionPointToEnd(module.getBody());
  auto function = func::FuncOp::create(builder, builder.getUnknownLoc(), "main",
                                       builder.getFunctionType({}, {}));
  Block *body = function.addEntryBlock();
  builder.setInsertionPointToEnd(body);

  SmallVector<ValueInfoProto *> inputs = importer.importInitializers(options);
  if (!importer.frozen.empty())
    module->setAttr(record::frozen, builder.getArrayAttr(importer.frozen));
  if (llvm::Error error = fixShapes(inputs, options))
    importer.fail(toString(std::move(error)));
  SmallVector<DictionaryAttr> argumentAttrs, resultAttrs;
  for (const ValueInfoProto *input : inputs) {
    Type type = toType(builder.getContext(), toFacts(*input));
    importer.bind(importer.lookup(input->name()),
                  body->addArgument(type, builder.getUnknownLoc()));
    argumentAttrs.push_back(
        declare(builder, *input, type, importer.getDefault(input->name())));
  }
  importer.importNodes();
  if (!importer.getError().empty())
    return failure();

  SmallVector<Value> results;
  for (const ValueInfoProto &output : graph.output()) {
    results.push_back(importer.getValue(importer.lookup(output.name())));
    resultAttrs.push_back(declare(builder, output, results.back().getType()));
  }
  func::ReturnOp::create(builder, builder.getUnknownLoc(), results);
  function.setType(builder.getFunctionType(body->getArgumentTypes(),
                                           ValueRange(results).getTypes()));
  function.setAllArgAttrs(argumentAttrs);
  function.setAllResultAttrs(resultAttrs);

  eraseUnread(importer, *body);
  importer.opsets.floatMoves = options.floatMoves;
  raiseIdioms(importer, *body);
  return success(importer.getError().empty());
}

static llvm::Error recordModel(ModuleOp module, ModelProto &model) {
  Builder builder(module);
  int64_t opset = Opsets::of(model).standard;
  if (opset)
    module->setAttr(record::opset, builder.getI64IntegerAttr(opset));
  if (opset < 13)
    module->setAttr(QFuseDialect::perTensorOnlyAttrName, builder.getUnitAttr());

  GraphProto &graph = *model.mutable_graph();
  graph.clear_node();
  graph.clear_initializer();
  graph.clear_sparse_initializer();
  graph.clear_input();
  graph.clear_output();
  graph.clear_value_info();
  graph.clear_quantization_annotation();
  if (model.ByteSizeLong() > maxMessageBytes)
    return refuse("the model's functions hold over 2 GB");
  module->setAttr(record::model,
                  builder.getStringAttr(model.SerializeAsString()));
  return llvm::Error::success();
}

static llvm::Error importModel(StringRef bytes, ModuleOp module,
                               const ImportOptions &options,
                               bool mayRaise = true);

/// A few ops can be raised only if something is known of their inputs. The
/// model is then imported as it is, first.
static llvm::Error raise(ModelProto &model, StringRef bytes, Location location,
                         ImportOptions options, int64_t opset) {
  std::optional<llvm::StringMap<Facts>> facts;
  auto find = [&](StringRef name) {
    if (facts)
      return facts->lookup(name);
    facts.emplace();
    OwningOpRef<ModuleOp> module = ModuleOp::create(location);
    options.inputShapes.clear();
    if (errorToBool(importModel(bytes, *module, options, /*mayRaise=*/false)))
      return Facts();
    module->walk([&](Operation *op) {
      for (Value value : op->getOperands())
        if (StringAttr id = getId(value))
          facts->try_emplace(id, toFacts(value.getType()));
    });
    return facts->lookup(name);
  };
  return raiseOpset(model, opset, find);
}

static llvm::Error importModel(StringRef bytes, ModuleOp module,
                               const ImportOptions &options, bool mayRaise) {
  google::protobuf::Arena arena;
  auto &model = *google::protobuf::Arena::CreateMessage<ModelProto>(&arena);
  if (llvm::Error error = readModel(bytes, options.dataFolder, model))
    return error;
  if (llvm::Error error = checkOpset(model))
    return error;
  int64_t opset = Opsets::of(model).standard;
  int64_t standardOpset = findStandardOpset(model, options),
          minOpset = std::max(options.minOpset, standardOpset);
  bool raises = mayRaise && 0 < opset && opset < minOpset;
  if (raises)
    if (llvm::Error error =
            raise(model, bytes, module.getLoc(), options, minOpset))
      return error;
  if (standardOpset > 0)
    if (std::vector<std::string> layers = standardize(model, options);
        !layers.empty())
      module->setAttr(record::standardized,
                      Builder(module).getStrArrayAttr(SmallVector<StringRef>(
                          layers.begin(), layers.end())));
  llvm::Expected<GraphIndex> index = GraphIndex::build(*model.mutable_graph());
  if (!index)
    return index.takeError();

  uint64_t foldBudget = (1 << 28) + 4 * bytes.size();
  for (const TensorProto &tensor : model.graph().initializer())
    foldBudget += 4 * tensor.raw_data().size();
  Importer importer(module.getContext(), model, std::move(*index), foldBudget);
  if (options.floatMoves)
    module->setAttr(record::floatMoves, UnitAttr::get(module.getContext()));
  ScopedDiagnosticHandler handler(module.getContext(),
                                  [&](Diagnostic &diagnostic) {
                                    importer.report(diagnostic);
                                    return success();
                                  });
  if (failed(importGraph(importer, module, model.graph(), options)) ||
      failed(verify(module)))
    return refuse(importer.getError());
  // Only now, since the IR version also says what an input's initializer means.
  if (raises)
    model.set_ir_version(std::max(model.ir_version(), getIrVersion(minOpset)));
  return recordModel(module, model);
}

static Location getLocation(MLIRContext *context, StringRef path) {
  return FileLineColLoc::get(context, path, /*line=*/0, /*column=*/0);
}

/// Whether a node stayed opaque for the sake of a mask or of indices, whose
/// readers then needed only their type or shape and were folded away.
static bool hasLostReader(ModuleOp module) {
  return module
      .walk([](OpaqueOp op) {
        bool isLost = op.getNumResults() == 2 && op.getResult(1).use_empty() &&
                      hasOptionalExtra(op.getOpType());
        NodeProto node;
        auto record = dyn_cast_if_present<StringAttr>(op.getNodeAttr());
        return isLost && record && parseMessage(record.getValue(), node) &&
                       node.output_size() == 2
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

OwningOpRef<ModuleOp> qfuse::importOnnx(llvm::MemoryBufferRef file,
                                        MLIRContext *context,
                                        const ImportOptions &options) {
  context->loadDialect<QFuseDialect>();
  Location location = getLocation(context, file.getBufferIdentifier());
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  if (llvm::Error error = importModel(file.getBuffer(), *module, options)) {
    emitError(location, toString(std::move(error)));
    return nullptr;
  }
  // What export writes has no such reader, so importing that settles the node.
  std::string written;
  if (llvm::raw_string_ostream os(written); hasLostReader(*module)) {
    ScopedDiagnosticHandler tooLarge(context, [](Diagnostic &) {});
    std::ignore = exportOnnx(*module, os);
  }
  if (written.empty())
    return module;
  return importOnnx({written, file.getBufferIdentifier()}, context,
                    {.floatMoves = options.floatMoves});
}

OwningOpRef<ModuleOp> qfuse::importOnnxFile(StringRef path,
                                            MLIRContext *context,
                                            ImportOptions options) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file) {
    emitError(getLocation(context, path))
        << "cannot read '" << path << "': " << file.getError().message();
    return nullptr;
  }
  if (options.dataFolder.empty())
    options.dataFolder = llvm::sys::path::has_parent_path(path)
                             ? llvm::sys::path::parent_path(path)
                             : ".";
  return importOnnx(**file, context, options);
}

std::vector<std::string> qfuse::findExternalFiles(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  std::vector<std::string> paths;
  if (file)
    for (const std::string &location : findLocations((*file)->getBuffer())) {
      SmallString<128> joined(llvm::sys::path::parent_path(path));
      llvm::sys::path::append(joined, location);
      paths.emplace_back(joined);
    }
  return paths;
}

int64_t qfuse::getOnnxOpset(ModuleOp module) {
  auto opset = module->getAttrOfType<IntegerAttr>(record::opset);
  return opset ? opset.getInt() : 0;
}

static SmallVector<StringRef> getNames(ModuleOp module, StringRef record) {
  auto names = module->getAttrOfType<ArrayAttr>(record);
  return names ? llvm::to_vector(names.getAsValueRange<StringAttr>())
               : SmallVector<StringRef>();
}

SmallVector<StringRef> qfuse::getFrozenInputs(ModuleOp module) {
  return getNames(module, record::frozen);
}

SmallVector<StringRef> qfuse::getStandardizedLayers(ModuleOp module) {
  return getNames(module, record::standardized);
}

bool qfuse::wasQOperator(Operation *op) {
  return op->hasAttr(record::qoperator);
}

bool qfuse::wasFlatten(Operation *op) { return op->hasAttr(record::flatten); }

bool qfuse::wasOnIntegers(Operation *op) {
  return isa<CommutingOpInterface>(op) && Grid::of(op->getResult(0)) &&
         !op->hasAttr(record::spelling);
}
