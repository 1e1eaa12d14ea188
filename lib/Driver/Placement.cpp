// The quantizers that a float model would get, for a framework to train them.

#include "Models.h"
#include "Repair.h"
#include "qfuse/Analysis/ScaleClasses.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Driver/Driver.h"
#include "qfuse/Support/Files.h"

using namespace mlir;
using namespace qfuse;
namespace json = llvm::json;

static void addNodeNames(Operation *op, json::Array &names) {
  for (StringAttr name : getNodeNames(op->getLoc()))
    names.push_back(toText(name));
}

static json::Object describe(QuantizeOp op, size_t grid) {
  json::Array readers;
  for (Operation *user : op->getUsers()) {
    if (!isa<DequantizeOp>(user))
      addNodeNames(user, readers);
    else
      for (Operation *reader : user->getUsers())
        addNodeNames(reader, readers);
  }
  bool isSole = llvm::all_of(op.getInput().getUsers(), [&](Operation *user) {
    return user == op || readsOnlyShape(user);
  });
  StringAttr id = getId(op.getInput());
  return json::Object{{"tensor", id ? toText(id) : ""},
                      {"grid", grid},
                      {"sole", isSole},
                      {"readers", std::move(readers)}};
}

static json::Object describe(Block &body, const Target &target) {
  json::Array grids, quantizers, layers;
  DenseMap<Value, size_t> gridOf;
  SmallVector<CodeClass> classes = findUnifiedClasses(Plan(body, target));
  classes.append(findCodeClasses(body));
  for (const CodeClass &own : classes) {
    if (own.quantizers.empty() || gridOf.contains(own.codes.front()) ||
        !Grid::of(own.codes.front()).isPerTensor())
      continue;
    for (Value codes : own.codes)
      gridOf[codes] = grids.size();
    for (QuantizeOp op : own.quantizers)
      quantizers.push_back(describe(op, grids.size()));
    numerics::Quantizer grid = Grid::of(own.codes.front()).getChannel();
    grids.push_back(json::Object{{"scale", grid.scale},
                                 {"zero_point", grid.zeroPoint},
                                 {"min", grid.storage.getMin()},
                                 {"max", grid.storage.getMax()}});
  }

  auto getCodes = [](OpOperand &use) {
    auto source = use.get().getDefiningOp<DequantizeOp>();
    return source ? source.getInput() : Value();
  };
  for (auto layer : body.getOps<WeightedOpInterface>()) {
    Value weight = getCodes(layer.getWeightMutable());
    if (!weight || gridOf.contains(weight))
      continue;
    json::Array nodes;
    addNodeNames(layer, nodes);
    auto input = gridOf.find(getCodes(layer.getInputMutable()));
    layers.push_back(json::Object{
        {"nodes", std::move(nodes)},
        {"per_channel", !Grid::of(weight).isPerTensor()},
        {"max", std::min(target.getMaxWeightCode(layer), INT8_MAX)},
        {"input",
         input == gridOf.end() ? json::Value(nullptr) : input->second}});
  }
  return json::Object{{"grids", std::move(grids)},
                      {"quantizers", std::move(quantizers)},
                      {"layers", std::move(layers)}};
}

llvm::Expected<std::string> qfuse::placeQuantizers(StringRef input,
                                                   PipelineOptions options) {
  options.keep.append({"fuse", "shield"});
  std::string text;
  if (llvm::Error error =
          withModel(input, {.freezeDefaults = true}, [&](ModuleOp module) {
            FailureOr<Report> report = repair(module, options);
            // The trained file will be repaired without data, which must add
            // nothing.
            if (failed(report) ||
                failed(repair(
                    module, {.target = options.target, .keep = options.keep})))
              return failure();
            json::Object placement =
                describe(getBody(module),
                         *Target::load(options.target, module.getLoc()));
            placement["missing_ranges"] = report->missingRanges;
            text = llvm::formatv("{0}", json::Value(std::move(placement)));
            return success();
          }))
    return error;
  return text;
}
