// Measuring a result against the model as it came.

#ifndef QFUSE_LIB_DRIVER_JUDGE_H
#define QFUSE_LIB_DRIVER_JUDGE_H

#include "ModelLoader.h"
#include "Reference.h"

namespace qfuse {

class Judge {
public:
  /// Runs the reference on the samples that the host keeps. Fails with the
  /// reason if there will be nothing to measure. With `isOptimized`, results
  /// run with the runtime's optimizations on.
  static llvm::Expected<Judge> create(const Reference &reference, Host &host,
                                      Scratch &scratch, bool isOptimized);

  /// Sets the errors of the outputs in `report`, and what they were measured
  /// on. Returns the file that ran, which lasts until the next call.
  llvm::Expected<std::string> measure(mlir::ModuleOp module, Report &report);
  /// Has each measurement also run on samples that calibrated. A search that
  /// fits its result to a few samples needs others to check it on.
  llvm::Error addSecondOpinion();
  /// The last measurement's worst error on the samples that calibrated, or 0.
  double getSecondOpinion() const { return secondOpinion; }
  /// The batches of the last measurement, those with the most error first.
  llvm::ArrayRef<size_t> getWorstBatches() const { return worstBatches; }
  /// Sets the errors of the layers, by the file's own arithmetic.
  llvm::Error measureLayers(mlir::ModuleOp module, Report &report);

private:
  Judge(const Reference &reference, Host &host, Scratch &scratch,
        bool isOptimized)
      : reference(reference), host(host), scratch(scratch),
        isOptimized(isOptimized) {}

  llvm::Error runReference();

  struct Stored {
    std::vector<float> values;
    llvm::SmallVector<int64_t> shape;
  };

  const Reference &reference;
  Host &host;
  Scratch &scratch;
  bool isOptimized;
  std::string judgedOn, lastPath;
  /// The samples and batches that the report counts. They come before those of
  /// the second opinion.
  size_t samples = 0, reportedBatches = 0;
  double secondOpinion = 0;
  std::vector<size_t> worstBatches;
  /// By batch, and then by position among the reference's outputs.
  std::vector<llvm::DenseMap<size_t, Stored>> expected;
};

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_JUDGE_H
