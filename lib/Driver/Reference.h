// The model as it came, with every activation as an output: the source of
// statistics, and what a result is judged against.

#ifndef QFUSE_LIB_DRIVER_REFERENCE_H
#define QFUSE_LIB_DRIVER_REFERENCE_H

#include "mlir/IR/BuiltinOps.h"
#include "qfuse/Calibration/Statistics.h"
#include "qfuse/Driver/Host.h"
#include "qfuse/Driver/Report.h"
#include "llvm/ADT/StringMap.h"

namespace qfuse {

class Reference {
public:
  /// Writes the probed form of `module` to `path`.
  static mlir::FailureOr<Reference> write(mlir::ModuleOp module,
                                          const std::string &path);

  /// Runs all the host's samples, of which `judge` may then use `kept`.
  Statistics collect(Host &host, size_t kept) const;

  bool hasTensor(llvm::StringRef id) const { return positions.contains(id); }

  /// Sets the errors in `report` from the first `samples` samples. `other` has
  /// the model's outputs, and then the tensor of each of `report.layers`.
  void judge(Host &host, const std::string &other, size_t samples,
             Report &report) const;

private:
  struct Probe {
    std::string id;
    /// For the input of a layer.
    std::optional<int> channelAxis;
    size_t numChannels = 0;
  };

  std::string path;
  size_t numOutputs = 0;
  /// The model's outputs and their slices, without errors, and for each which
  /// output it is.
  std::vector<std::pair<Report::Output, size_t>> parts;
  /// The outputs after the model's own, and their positions among all.
  std::vector<Probe> probes;
  llvm::StringMap<size_t> positions;
};

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_REFERENCE_H
