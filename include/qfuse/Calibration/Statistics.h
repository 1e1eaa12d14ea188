// What a model's tensors held on some samples, and the file that keeps it.
// docs/calibration.md has the format.

#ifndef QFUSE_CALIBRATION_STATISTICS_H
#define QFUSE_CALIBRATION_STATISTICS_H

#include "qfuse/Numerics/ChannelSums.h"
#include "qfuse/Numerics/Histogram.h"
#include "llvm/Support/JSON.h"

#include <map>

namespace qfuse {

struct TensorStatistics {
  numerics::Histogram histogram;
  /// Kept for the inputs of layers, along this axis; -1 is the last.
  numerics::ChannelSums channels;
  int channelAxis = 1;
};

struct Statistics {
  /// The version that `toJson` writes, and the newest that `fromJson` reads.
  static constexpr int formatVersion = 1;
  static constexpr llvm::StringLiteral formatName = "qfuse-statistics";

  /// The hashes of the model's file and of its external data, joined by "+".
  /// Empty matches any model.
  std::string model;
  uint64_t samples = 0;
  /// By id.
  std::map<std::string, TensorStatistics, std::less<>> tensors;

  /// Gives what one run over the samples of both would have given.
  llvm::Error merge(Statistics other);

  std::string toJson() const;
  static llvm::Expected<Statistics> fromJson(const llvm::json::Value &value);
};

} // namespace qfuse

#endif // QFUSE_CALIBRATION_STATISTICS_H
