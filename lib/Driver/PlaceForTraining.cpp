// The quantizers that a float model would get, for a framework to train them.

#include "ModelLoader.h"
#include "Repair.h"
#include "qfuse/Analysis/ScaleClasses.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Driver/Driver.h"
#include "qfuse/Support/Files.h"

using namespace mlir;
using namespace qfuse;
namespace json = llvm::json;

static void addNodeNames(Operation *op, json::Array &names) {
  for (StringAttr name : getNodeNames(op->getLoc()))
    names.push_back(toText(name));
  if (op->hasTrait<OpTrait::ReturnLike>())
    names.push_back("");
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
    std::array codes = {getCodes(layer.getInputMutable()),
                        getCodes(layer.getWeightMutable())};
    json::Array nodes, operands;
    addNodeNames(layer, nodes);
    for (Value own : codes) {
      if (own && isConstant(own))
        operands.push_back(json::Object{
            {"per_channel", !Grid::of(own).isPerTensor()},
            {"max", std::min(target.getMaxWeightCode(layer), INT8_MAX)}});
      else if (auto found = gridOf.find(own); found != gridOf.end())
        operands.push_back(json::Object{{"grid", found->second}});
      else
        operands.push_back(json::Object());
    }
    layers.push_back(json::Object{{"nodes", std::move(nodes)},
                                  {"operands", std::move(operands)}});
  }
  return json::Object{{"grids", std::move(grids)},
                      {"quantizers", std::move(quantizers)},
                      {"layers", std::move(layers)}};
}

static json::Array listFloatLayers(const Report &report) {
  json::Array layers;
  for (const Report::Entry &refusal : report.refusals) {
    StringRef reason = refusal.reason;
    reason.consume_front("it stays float: ");
    if (refusal.getRule() == "quantize-layer")
      layers.push_back(json::Object{
          {"nodes", json::Array(llvm::map_range(refusal.nodes, toText))},
          {"reason", toText(reason)}});
  }
  return layers;
}

llvm::Expected<std::string> qfuse::placeQuantizers(StringRef input,
                                                   PipelineOptions options) {
  // These would hide which of the model's nodes read a quantizer.
  options.keep.append({"absorb-clamp", "fuse", "matmul-to-gemm", "pad-channels",
                       "shield", "transpose-to-conv"});
  // Training has no such kernel, and so must list an LSTM as float.
  options.keep.push_back("quantize-recurrent");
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
            placement["floats"] = listFloatLayers(*report);
            text = llvm::formatv("{0}", json::Value(std::move(placement)));
            return success();
          }))
    return error;
  return text;
}
