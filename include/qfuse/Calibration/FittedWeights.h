// Weights that GPTQ or AWQ has rounded with the help of samples.

#ifndef QFUSE_CALIBRATION_FITTEDWEIGHTS_H
#define QFUSE_CALIBRATION_FITTEDWEIGHTS_H

#include "qfuse/Numerics/WeightRounding.h"

#include <map>
#include <string>

namespace qfuse {

struct FittedWeights {
  struct Entry {
    /// The hash of the floats that were rounded. A pass uses the codes only for
    /// a weight with this hash.
    uint64_t hash = 0;
    numerics::RoundedWeight rounded;
  };

  /// By the id of the layer's result.
  std::map<std::string, Entry, std::less<>> layers;
  /// AWQ's factors, by the id of the input that is to be divided by them.
  std::map<std::string, std::vector<float>, std::less<>> factors;
};

} // namespace qfuse

#endif // QFUSE_CALIBRATION_FITTEDWEIGHTS_H
