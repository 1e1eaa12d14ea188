// All that is known of ranges from outside a model.

#ifndef QFUSE_CALIBRATION_CALIBRATION_H
#define QFUSE_CALIBRATION_CALIBRATION_H

#include "qfuse/Calibration/Encodings.h"
#include "qfuse/Calibration/FittedWeights.h"
#include "qfuse/Calibration/Statistics.h"
#include "qfuse/Numerics/Calibrators.h"

namespace qfuse {

struct Calibration {
  /// Reads files of statistics, which are merged, and AIMET encodings and
  /// TensorRT caches, of which the later wins. An error names the file.
  static llvm::Expected<Calibration> load(llvm::ArrayRef<std::string> paths,
                                          llvm::StringRef calibrator);

  bool empty() const { return statistics.tensors.empty() && encodings.empty(); }
  /// Null if there is none.
  const TensorStatistics *findStatistics(llvm::StringRef id) const;
  const Encoding *findEncoding(llvm::StringRef id) const;

  Statistics statistics;
  /// These come before the statistics.
  Encodings encodings;
  numerics::Calibrator calibrator;
  /// No file holds these.
  FittedWeights weights;
};

} // namespace qfuse

#endif // QFUSE_CALIBRATION_CALIBRATION_H
