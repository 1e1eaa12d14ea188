// What a command learns of a model, and the runs of the pipeline on it.

#ifndef QFUSE_LIB_DRIVER_JOB_H
#define QFUSE_LIB_DRIVER_JOB_H

#include "ModelLoader.h"
#include "Reference.h"
#include "qfuse/Calibration/Calibration.h"
#include "qfuse/Driver/Driver.h"
#include "qfuse/Policy/Precision.h"

namespace qfuse {

class Job {
public:
  Job(llvm::StringRef input, PipelineOptions pipeline, Host *host)
      : input(input), pipeline(std::move(pipeline)), host(host) {}

  /// Reads the files of ranges, and writes the reference if there are samples
  /// or if it `verifies`. What is wrong with an option is found here, before
  /// any sample runs.
  llvm::Error open();
  llvm::Error collect();
  /// Gives the pipeline statistics, unless it has some or there are no samples.
  /// `moments` is as for `fitWeights`.
  llvm::Error calibrate(llvm::raw_ostream *moments = nullptr);
  /// Takes the job as far as its first run.
  llvm::Error prepare(const VerifyOptions &options);

  /// Gets a repaired module, and may add to its report.
  using User = llvm::function_ref<llvm::Error(mlir::ModuleOp, Report &)>;
  /// Repairs a fresh copy of the model, without the edits and rules `denied`.
  /// A layer that is denied its grids there may still get an int8 weight.
  /// `forEngine` fixes its shapes, and lifts the limits of its opset.
  llvm::Expected<Report> run(llvm::ArrayRef<std::string> denied, User use,
                             bool forEngine = false);

  /// Denies these in all later runs.
  void deny(llvm::ArrayRef<std::string> ids) {
    llvm::append_range(alwaysDenied, ids);
  }

  bool hasSamples() const { return host && host->hasSamples(); }

  std::string input;
  PipelineOptions pipeline;
  Host *host;
  /// Its shapes are for engines and for generated inputs.
  ImportOptions import;
  bool verifies = false;

  TargetTraits traits;
  /// The formats, if it quantizes to others than 8-bit grids.
  std::optional<Precision> precision;
  Calibration calibration;
  std::optional<Reference> reference;
  /// Why a job that verifies has no reference.
  std::string unjudged;
  Scratch scratch;

private:
  llvm::Error checkNames(mlir::ModuleOp module) const;
  llvm::Error inspect(mlir::ModuleOp module);
  llvm::Error choosePrecision();
  /// How a run reads the model.
  ImportOptions getReading(bool forEngine) const;
  /// An opset that has the grids which the pipeline will add.
  int64_t getNeededOpset() const;

  uint64_t inputBytes = 0;
  std::vector<std::string> alwaysDenied;
};

/// As `Statistics::model` has it. Import must have checked the external files.
llvm::Expected<std::string> getFingerprint(llvm::StringRef path);

/// 0 if there is no such file.
uint64_t getFileSize(const llvm::Twine &path);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_JOB_H
