// Running the pipeline on a module, and reading off what it did.

#include "Repair.h"

#include "ModelLoader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "qfuse/Analysis/GridFinder.h"
#include "qfuse/Analysis/Ledger.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Explain/Predict.h"

using namespace mlir;
using namespace qfuse;

static LogicalResult run(ModuleOp module,
                         function_ref<void(PassManager &)> populate) {
  PassManager manager(module.getContext());
  manager.enableVerifier(false);
  populate(manager);
  return manager.run(module);
}

/// What the target would launch. `isFused` says that supergroups are formed.
static FailureOr<KernelCounts> count(ModuleOp module, const std::string &name,
                                     bool isFused) {
  FailureOr<Target> target = Target::load(name, module.getLoc());
  if (failed(target))
    return failure();
  if (target->predictor != Target::Predictor::Fused) {
    FailureOr<Explanation> predicted = predict(module, name);
    return failed(predicted) ? FailureOr<KernelCounts>() : predicted->count();
  }
  if (isFused)
    return countKernels(getBody(module));
  OwningOpRef<ModuleOp> copy = module.clone();
  if (failed(run(*copy, [&](PassManager &manager) {
        manager.addPass(createFuseSupergroupsPass({.target = name}));
      })))
    return failure();
  return countKernels(getBody(*copy));
}

FailureOr<Report> qfuse::repair(ModuleOp module,
                                const PipelineOptions &options) {
  FailureOr<KernelCounts> before =
      count(module, options.target, /*isFused=*/false);
  if (failed(before) ||
      failed(run(module,
                 [&](PassManager &manager) {
                   buildOptimizePipeline(manager, options);
                 })) ||
      failed(verify(module)))
    return failure();
  FailureOr<KernelCounts> after =
      count(module, options.target, /*isFused=*/true);
  if (failed(after))
    return failure();

  Report report;
  report.target = options.target;
  report.before = *before;
  report.after = *after;
  for (EditAttr edit : getEdits(module)) {
    Report::Entry entry{edit.getId(), edit.getPass().str(),
                        stringifyEditKind(edit.getKind()).str(),
                        edit.getReason().str()};
    for (StringRef node : edit.getNodes().getAsValueRange<StringAttr>())
      entry.nodes.push_back(node.str());
    report.missingRanges +=
        edit.getReason().getValue().ends_with(GridFinder::noRange);
    (edit.getKind() == EditKind::Refused ? report.refusals
     : edit.getRule() == "fuse"          ? report.supergroups
                                         : report.edits)
        .push_back(std::move(entry));
  }
  return report;
}

llvm::Error qfuse::checkKept(const Report &report, ArrayRef<std::string> keep) {
  if (keep.empty())
    return llvm::Error::success();
  llvm::StringSet<> refused;
  for (const Report::Entry &refusal : report.refusals)
    refused.insert(refusal.id);
  for (const std::string &id : keep) {
    if (isRule(id) || refused.contains(id))
      continue;
    if (llvm::any_of(report.edits, [&](const Report::Entry &edit) {
          return edit.id == id || edit.getRule() == id;
        }))
      return llvm::createStringError("cannot keep '" + id +
                                     "' alone: it follows from other edits");
    return llvm::createStringError(
        "there is no edit '" + id +
        "' to keep; the report lists the id of each");
  }
  return llvm::Error::success();
}

Encodings qfuse::getEncodings(ModuleOp module) {
  Encodings encodings;
  module.walk([&](Operation *op) {
    if (!isa<QuantizeOp, ConstantOp>(op))
      return;
    bool isParameter = isa<ConstantOp>(op);
    Grid grid = Grid::of(op->getResult(0));
    StringAttr id = getId(isParameter ? op->getResult(0) : op->getOperand(0));
    if (!grid || !id)
      return;
    SmallVector<numerics::Quantizer> channels = grid.getChannels();
    encodings.try_emplace(id.str(), Encoding{{channels.begin(), channels.end()},
                                             grid.getAxis(),
                                             isParameter});
  });
  return encodings;
}
