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

  /// Reads the files of ranges. Writes the reference model if there are
  /// samples, or if `verifies` is set. A bad option is found here, before any
  /// sample runs.
  llvm::Error open();
  llvm::Error collect();
  /// Gives the pipeline statistics, unless it has some or there are no samples.
  /// `moments` is as for `fitWeights`.
  llvm::Error calibrate(llvm::raw_ostream *moments = nullptr);
  /// Opens and calibrates the job, so that `run` can be called.
  llvm::Error prepare(const VerifyOptions &options);

  /// A callback that gets a repaired module, and may add to the report.
  using User = llvm::function_ref<llvm::Error(mlir::ModuleOp, Report &)>;
  /// Repairs a fresh copy of the model, without the edits and rules in
  /// `denied`. A layer whose grids are denied may still get an int8 weight.
  /// `forEngine` fixes the model's shapes, and lifts the limits of its opset.
  llvm::Expected<Report> run(llvm::ArrayRef<std::string> denied, User use,
                             bool forEngine = false);

  /// Denies these edits and rules in all later runs.
  void deny(llvm::ArrayRef<std::string> ids) {
    llvm::append_range(alwaysDenied, ids);
  }

  bool hasSamples() const { return host && host->hasSamples(); }

  std::string input;
  PipelineOptions pipeline;
  Host *host;
  /// The input shapes in these options serve engines and generated inputs.
  ImportOptions import;
  bool verifies = false;

  TargetTraits traits;
  /// Set if the job quantizes to other formats than int8 on both sides.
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

/// The hashes of a model's files, in the form of `Statistics::model`. Import
/// must have checked the external files.
llvm::Expected<std::string> getFingerprint(llvm::StringRef path);

/// 0 if there is no such file.
uint64_t getFileSize(const llvm::Twine &path);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_JOB_H
