// The base of the passes that edit for a target.

#ifndef QFUSE_TRANSFORMS_TARGETEDPASS_H
#define QFUSE_TRANSFORMS_TARGETEDPASS_H

#include "mlir/Pass/Pass.h"
#include "qfuse/Transforms/Passes.h"

namespace qfuse {

/// Holds what the pipeline hands a pass beside its options.
class TargetedPass : public mlir::OperationPass<> {
public:
  const Target *targetObject = nullptr;
  const Calibration *calibrationObject = nullptr;
  /// If not empty, the pass runs only for a target that asks for this rule.
  llvm::StringRef requiredRule;

protected:
  using mlir::OperationPass<>::OperationPass;
};

} // namespace qfuse

#endif // QFUSE_TRANSFORMS_TARGETEDPASS_H
