// The file that holds the `InputMoments` of each layer. docs/low-precision.md
// has the format.

#ifndef QFUSE_CALIBRATION_MOMENTSFILE_H
#define QFUSE_CALIBRATION_MOMENTSFILE_H

#include "qfuse/Numerics/InputMoments.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/raw_ostream.h"

namespace qfuse {

/// Such a file is as large as the model's weights, so it is written and read a
/// tensor at a time.
class MomentsFile {
public:
  /// The id of a layer's input, and its number of channels.
  using Entry = std::pair<std::string, size_t>;

  /// `model` is the fingerprint of the file that ran. The moments of `entries`
  /// must follow in that order.
  static void writeHeader(llvm::raw_ostream &output, llvm::StringRef model,
                          llvm::ArrayRef<Entry> entries);
  static void write(llvm::raw_ostream &output,
                    const numerics::InputMoments &moments);

  /// Fails unless the file is whole and is for `model`.
  static llvm::Expected<MomentsFile> open(llvm::StringRef path,
                                          llvm::StringRef model);
  /// Adds what the file has for `id`, if anything, to `moments`.
  llvm::Error addTo(numerics::InputMoments &moments, llvm::StringRef id) const;

private:
  std::string path;
  /// The offset and the bytes of each tensor.
  llvm::StringMap<std::pair<uint64_t, uint64_t>> places;
};

} // namespace qfuse

#endif // QFUSE_CALIBRATION_MOMENTSFILE_H
