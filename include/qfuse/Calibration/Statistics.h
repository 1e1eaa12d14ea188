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
  /// Only the inputs of layers have sums per channel. `channelAxis` is -1 for
  /// the last axis.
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
  /// By the id of each tensor.
  std::map<std::string, TensorStatistics, std::less<>> tensors;

  /// Adds `other`. The result equals that of one run over the samples of both.
  llvm::Error merge(Statistics other);

  std::string toJson() const;
  static llvm::Expected<Statistics> fromJson(const llvm::json::Value &value);
};

} // namespace qfuse

#endif // QFUSE_CALIBRATION_STATISTICS_H
