// The reference runs once, and each result against what it gave.

#include "Judge.h"

#include "Probes.h"
#include "RelativeError.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Dialect/Ops.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace qfuse;
using llvm::Error;
using llvm::Expected;

constexpr size_t allBatches = SIZE_MAX;

Expected<Judge> Judge::create(const Reference &reference, Host &host,
                              Scratch &scratch, bool isOptimized) {
  if (reference.checkpoints.empty())
    return llvm::createStringError(
        "the model has no output of floats or codes");
  Judge judge(reference, host, scratch, isOptimized);
  if (Error error = host.keepSamples(reference.path, reference.inputs)
                        .moveInto(judge.judgedOn))
    return error;
  if (Error error = judge.runReference())
    return error;
  judge.reportedBatches = judge.expected.size();
  return judge;
}

Error Judge::runReference() {
  expected.clear();
  auto store = [&](ArrayRef<Host::Array> arrays, size_t count) {
    samples += reportedBatches == 0 ? count : 0;
    auto &stored = expected.emplace_back();
    for (const Checkpoint &checkpoint : reference.checkpoints)
      if (size_t position = reference.locate(checkpoint);
          !stored.contains(position))
        stored[position] = {arrays[position].values.vec(),
                            arrays[position].shape};
  };
  return host.run({{reference.path}}, allBatches, store);
}

Error Judge::addSecondOpinion() {
  host.keepMore();
  return runReference();
}

Expected<std::string> Judge::measure(ModuleOp module, Report &report) {
  Probes probes(module);
  SmallVector<std::optional<size_t>> positions =
      probes.add(reference.checkpoints);
  if (!lastPath.empty())
    scratch.remove(lastPath);
  if (Error error = probes.write(scratch).moveInto(lastPath))
    return error;

  std::vector<RelativeError> errors(positions.size()), others(errors);
  std::vector<std::pair<double, size_t>> batches;
  auto compare = [&](ArrayRef<Host::Array> arrays, size_t) {
    auto &[worst, batch] = batches.emplace_back(0, batches.size());
    for (auto [all, position, checkpoint] :
         llvm::zip_equal(batch < reportedBatches ? errors : others, positions,
                         reference.checkpoints)) {
      const Stored &wanted = expected[batch].at(reference.locate(checkpoint));
      RelativeError own;
      if (position)
        own.add({wanted.values, wanted.shape}, arrays[*position],
                checkpoint.label.slice, checkpoint.zeroPoint);
      worst = std::max(worst, own.get().value_or(0));
      all += own;
    }
  };
  if (Error error = host.run({{lastPath, isOptimized}}, allBatches, compare))
    return llvm::createStringError(
        "the result does not run, although the input does, so nothing is "
        "written (--no-verify writes it): " +
        toString(std::move(error)));

  secondOpinion = 0;
  for (const RelativeError &error : others)
    secondOpinion = std::max(secondOpinion, error.get().value_or(0));
  std::ranges::sort(batches, std::greater());
  worstBatches.clear();
  llvm::append_range(worstBatches, llvm::make_second_range(batches));
  for (auto [error, checkpoint] :
       llvm::zip_equal(errors, reference.checkpoints))
    if (error.get())
      report.outputs.emplace_back(checkpoint.label).error = *error.get();
  if (report.outputs.empty()) {
    report.unjudged =
        "no tensor that could be compared has kept its name and shape";
  } else {
    report.judgedSamples = samples;
    report.judgedOn = judgedOn;
    report.judgedOptimized = isOptimized;
  }
  return lastPath;
}

Error Judge::measureLayers(ModuleOp module, Report &report) {
  constexpr size_t batches = 2;
  SmallVector<Value> results;
  module.walk([&](WeightedOpInterface layer) {
    StringAttr id = getId(layer->getResult(0));
    if (!id || !reference.positions.contains(id))
      return;
    results.push_back(layer->getResult(0));
    Report::Layer &entry = report.layers.emplace_back(Report::Layer{id.str()});
    for (StringAttr name : getNodeNames(layer.getLoc()))
      entry.nodes.push_back(name.str());
  });
  if (results.empty())
    return Error::success();
  Expected<std::string> path = scratch.write(module, results);
  if (!path)
    return path.takeError();

  std::vector<RelativeError> errors(results.size());
  if (Error error = host.run(
          {{reference.path}, {*path}}, batches,
          [&](ArrayRef<Host::Array> arrays, size_t) {
            for (auto [own, layer, got] : llvm::zip_equal(
                     errors, report.layers, arrays.take_back(results.size())))
              own.add(arrays[reference.positions.at(layer.id)], got);
          }))
    return error;
  scratch.remove(*path);
  for (auto [error, layer] : llvm::zip_equal(errors, report.layers))
    layer.error = error.get().value_or(-1);
  llvm::erase_if(report.layers,
                 [](const Report::Layer &layer) { return layer.error < 0; });
  return Error::success();
}
