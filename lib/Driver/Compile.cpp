// The command that writes an engine.

#include "qfuse/Driver/Compile.h"

#include "Float16.h"
#include "Repair.h"
#include "Verification.h"
#include "mlir/Pass/PassManager.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Support/Files.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace qfuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

namespace {
/// An engine that gains a plan at a time.
struct GrowingEngine {
  LogicalResult add(ModuleOp module, const CompileOptions &given);
  Error write(StringRef output, Report &report) const;

  std::optional<runtime::Engine> engine;
  EngineInfo info;
};
} // namespace

LogicalResult GrowingEngine::add(ModuleOp module, const CompileOptions &given) {
  module.getContext()->enableMultithreading();
  if (given.pixels) {
    PassManager passes(module.getContext());
    passes.addPass(createTakePixelsPass(*given.pixels));
    if (failed(passes.run(module)))
      return failure();
  }
  CudaOptions options = given.cuda;
  if (given.tuning && failed(tune(module, *given.tuning, options)))
    return failure();
  EngineInfo own;
  FailureOr<runtime::Engine> compiled = compileToEngine(module, options, &own);
  if (failed(compiled))
    return failure();
  if (engine)
    addPlan(*engine, info, std::move(*compiled), own);
  else
    std::tie(engine, info) = std::pair(std::move(*compiled), std::move(own));
  return success();
}

Error GrowingEngine::write(StringRef output, Report &report) const {
  for (auto [kind, launch] : llvm::zip_equal(info.launches, engine->launches))
    report.launches.push_back(
        {kind.family, launch.label, kind.onTensorCores, kind.estimate / 1e3});
  if (!info.ptxasFailure.empty())
    report.refusals.push_back(
        {"assemble:ptxas", "compile", "refused",
         "the engine holds PTX alone, which the driver assembles when it loads "
         "the engine: " +
             info.ptxasFailure});
  report.arenaBytes = engine->arenaBytes;
  report.liveBytes = info.liveBytes;
  try {
    engine->save(output.str());
  } catch (const runtime::Error &error) {
    return createStringError(Twine(error.what()));
  }
  report.outputBytes = getFileSize(output);
  return Error::success();
}

/// Whether the repair does no more than find what the file spells out. Running
/// that file twice in ONNX Runtime, on made-up inputs, would take several times
/// the memory of compiling it, and leave nothing to deny.
static Expected<bool> keepsModel(Job &job) {
  Expected<Report> report =
      job.run({}, [](ModuleOp, Report &) { return Error::success(); });
  if (!report)
    return report.takeError();
  return llvm::all_of(report->edits, [](const Report::Entry &edit) {
    return llvm::is_contained({"raise-idiom", "restore-layer"},
                              edit.getRule()) ||
           edit.kind == "exact";
  });
}

Expected<Report> qfuse::compileModel(StringRef input, StringRef output,
                                     const CompileOptions &options) {
  Job job(input, options.pipeline, options.host);
  job.import = options.import;
  if (Error error = job.prepare(options))
    return error;
  // The samples may have other shapes than the engine, so the file that is
  // judged keeps its own.
  Report judged;
  bool isKept = false;
  if (job.verifies && !job.hasSamples() && !options.maxError)
    if (Error error = keepsModel(job).moveInto(isKept))
      return error;
  if (isKept)
    judged.unjudged = "no edit changes the model's arithmetic";
  else if (job.verifies)
    if (Error error =
            repairVerified(job, options.maxError, [](ModuleOp, Report &) {
              return Error::success();
            }).moveInto(judged))
      return error;
  GrowingEngine engine;
  auto compile = [&](ModuleOp module, Report &report) {
    static_cast<Judgement &>(report) = judged;
    if (options.cuda.float16)
      keepLargeValuesInFloat32(module, job.calibration, report);
    return captureError(module.getContext(),
                        [&] { return engine.add(module, options); });
  };
  Expected<Report> report = job.run({}, compile, /*forEngine=*/true);
  if (!report)
    return report;
  for (const auto &shapes : options.otherShapes) {
    job.import.inputShapes = shapes;
    if (Error error = job.run({}, compile, /*forEngine=*/true).takeError())
      return error;
  }
  // Only the model with its batch still open can show that samples are apart.
  if (!options.import.inputShapes.empty())
    if (Error error =
            withModel(input, {.freezeDefaults = true}, [&](ModuleOp module) {
              engine.engine->takesSmallerBatches =
                  keepsSamplesApart(getBody(module));
              return success();
            }))
      return error;
  if (Error error = engine.write(output, *report))
    return error;
  return report;
}
