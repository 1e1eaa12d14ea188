// What the passes that add quantizers have in common.

#ifndef QFUSE_LIB_TRANSFORMS_PLACING_H
#define QFUSE_LIB_TRANSFORMS_PLACING_H

#include "Editor.h"
#include "qfuse/Calibration/Calibration.h"

namespace qfuse {

/// The nodes that the user wants left in float.
class Exclusions {
public:
  /// Each of `patterns` is a node's name, or else a glob. One that matches no
  /// node inside `root` is an error if `mustMatch`.
  static mlir::FailureOr<Exclusions> find(mlir::Operation *root,
                                          llvm::ArrayRef<std::string> patterns,
                                          bool mustMatch);
  bool contains(mlir::Operation *op) const;

private:
  llvm::DenseSet<mlir::StringAttr> names;
};

template <typename Generated>
class PlacingPass : public EditingPass<Generated> {
public:
  using Base = PlacingPass;
  using EditingPass<Generated>::EditingPass;

protected:
  virtual mlir::LogicalResult place(Editor editor,
                                    const Calibration &known) = 0;

private:
  mlir::LogicalResult edit(Editor editor) final {
    if (this->calibrationObject)
      return place(editor, *this->calibrationObject);
    // The files are read once, however many rounds the pipeline takes.
    if (!calibration) {
      auto loaded = Calibration::load(this->stats, this->calibrator);
      if (!loaded)
        return emitError(this->getOperation()->getLoc(),
                         toString(loaded.takeError()));
      calibration = std::make_shared<Calibration>(std::move(*loaded));
    }
    return place(editor, *calibration);
  }

  std::shared_ptr<const Calibration> calibration;
};

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_PLACING_H
