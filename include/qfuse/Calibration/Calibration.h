// What is known about a model's ranges from files and from samples.

#ifndef QFUSE_CALIBRATION_CALIBRATION_H
#define QFUSE_CALIBRATION_CALIBRATION_H

#include "qfuse/Calibration/Encodings.h"
#include "qfuse/Calibration/FittedWeights.h"
#include "qfuse/Calibration/Statistics.h"
#include "qfuse/Numerics/Calibrators.h"

namespace qfuse {

struct Calibration {
  /// Reads files of statistics, AIMET encodings and TensorRT caches. Statistics
  /// are merged. If two files have an encoding for one tensor, the later file
  /// wins. An error names the file.
  static llvm::Expected<Calibration> load(llvm::ArrayRef<std::string> paths,
                                          llvm::StringRef calibrator);

  bool empty() const { return statistics.tensors.empty() && encodings.empty(); }
  /// Null if there is none.
  const TensorStatistics *findStatistics(llvm::StringRef id) const;
  const Encoding *findEncoding(llvm::StringRef id) const;

  Statistics statistics;
  /// An encoding takes precedence over the statistics of its tensor.
  Encodings encodings;
  numerics::Calibrator calibrator;
  /// The driver fills these in. `load` leaves them empty.
  FittedWeights weights;
};

} // namespace qfuse

#endif // QFUSE_CALIBRATION_CALIBRATION_H
