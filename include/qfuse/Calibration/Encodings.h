// Grids that another tool chose: AIMET's encodings and TensorRT's caches.

#ifndef QFUSE_CALIBRATION_ENCODINGS_H
#define QFUSE_CALIBRATION_ENCODINGS_H

#include "qfuse/Numerics/Quantizer.h"
#include "llvm/Support/JSON.h"

#include <map>

namespace qfuse {

struct Encoding {
  /// One quantizer, or one per channel. Empty for a tensor that is to stay
  /// float.
  std::vector<numerics::Quantizer> channels;
  /// These two fields are only for writing. A reader learns both from the
  /// model.
  std::optional<unsigned> axis;
  bool isParameter = false;
};

/// By the name of the float tensor.
using Encodings = std::map<std::string, Encoding, std::less<>>;

/// Reads AIMET's formats 0.4 to 2. Entries of 32 bits are biases, and are left
/// out.
llvm::Expected<Encodings> readAimetEncodings(const llvm::json::Value &value);

inline constexpr llvm::StringLiteral aimetVersions[] = {"0.6.1", "1.0.0",
                                                        "2.0.0"};
/// `version` is one of `aimetVersions`.
std::string writeAimetEncodings(const Encodings &encodings,
                                llvm::StringRef version);

llvm::Expected<Encodings> readTensorRtCache(llvm::StringRef text);

} // namespace qfuse

#endif // QFUSE_CALIBRATION_ENCODINGS_H
