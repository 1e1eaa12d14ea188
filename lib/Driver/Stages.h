// Running a model on the samples a few layers at a time, so that memory does
// not grow with its depth.

#ifndef QFUSE_LIB_DRIVER_STAGES_H
#define QFUSE_LIB_DRIVER_STAGES_H

#include "ModelLoader.h"
#include "qfuse/Driver/Host.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace qfuse {

/// Neighbouring ops of a model, as a model of their own.
struct Stage {
  /// The stage's ops that depend on an input of the model.
  llvm::SmallVector<mlir::Operation *> ops;
  /// The tensors that the caller wants, which are the stage's first outputs.
  llvm::SmallVector<mlir::Value> probes;
  /// The tensors of this stage and of earlier ones that later stages read.
  llvm::SetVector<mlir::Value> carried;
};

/// Cuts `body` into stages that compute the keys of `probes`. Each key maps to
/// the bytes that the caller needs for it while its stage runs.
std::vector<Stage>
planStages(mlir::Block &body,
           const llvm::MapVector<mlir::Value, size_t> &probes);

/// Runs `stage` of `module` on all samples, after the stages before it have
/// run. `visit` gets the probes.
llvm::Error runStage(mlir::ModuleOp module, const Stage &stage, Host &host,
                     Scratch &scratch, bool keepsSome, Host::Visitor visit);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_STAGES_H
