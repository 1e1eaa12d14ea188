// The model as it came, with every activation as an output: the source of
// statistics, and what a result is judged against.

#ifndef QFUSE_LIB_DRIVER_REFERENCE_H
#define QFUSE_LIB_DRIVER_REFERENCE_H

#include "Checkpoints.h"
#include "ModelLoader.h"
#include "qfuse/Calibration/Statistics.h"

namespace qfuse {

class Reference {
public:
  /// Writes `module` with its activations as further outputs. Unless
  /// `calibrates` is set, only the checkpoints become outputs.
  static llvm::Expected<Reference> write(mlir::ModuleOp module,
                                         Scratch &scratch, bool calibrates);

  /// Collects statistics on the host's samples. With `keepsSome`, the host
  /// keeps some samples for a `Judge`.
  Statistics collect(Host &host, bool keepsSome) const;

  /// The position of `checkpoint` among the file's outputs.
  size_t locate(const Checkpoint &checkpoint) const {
    return checkpoint.output ? *checkpoint.output
                             : positions.at(checkpoint.label.name);
  }

  std::string path;
  /// How many outputs are the model's own, and the positions of the rest by id.
  size_t numOutputs = 0;
  llvm::StringMap<size_t> positions;
  std::vector<Checkpoint> checkpoints;
  std::vector<Host::InputRange> inputs;

private:
  struct Probe {
    std::string id;
    /// For the input of a layer.
    std::optional<int> channelAxis;
    size_t numChannels = 0;
  };

  std::vector<Probe> probes;
};

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_REFERENCE_H
