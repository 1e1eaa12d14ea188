// The entry points for a compiler that embeds qfuse. Link to the library
// `QFuse`.

#ifndef QFUSE_INITALL_H
#define QFUSE_INITALL_H

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace qfuse {

struct PipelineOptions;

/// Adds qfuse's dialects, and the external models that let a quantizer cross
/// upstream's ops.
void registerAllDialects(mlir::DialectRegistry &registry);

/// Makes the passes, the pipeline and the conversions that need MLIR alone
/// available by name. Calling it again does nothing.
void registerAllPasses();

/// Adds `--qfuse-optimize-linalg` to a pass manager on modules: raising from
/// TOSA and linalg, `--qfuse-optimize`, and lowering to linalg.
void buildOptimizeLinalgPipeline(mlir::OpPassManager &manager,
                                 const PipelineOptions &options);

} // namespace qfuse

#endif // QFUSE_INITALL_H
