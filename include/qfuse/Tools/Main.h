// qfuse-opt and qfuse-translate as functions, which the Python package shares.

#ifndef QFUSE_TOOLS_MAIN_H
#define QFUSE_TOOLS_MAIN_H

#include "llvm/Support/Error.h"

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace qfuse {

struct PipelineOptions;

/// Adds qfuse's dialects, and those of upstream that front ends emit.
void registerToolDialects(mlir::DialectRegistry &registry);

/// `--qfuse-optimize-linalg` from text to text, for a compiler on another LLVM.
/// Ops of unknown dialects pass through if they are in the generic form.
llvm::Expected<std::string> optimizeLinalg(llvm::StringRef text,
                                           const PipelineOptions &options);

/// The `main` functions of qfuse-opt and qfuse-translate. `more` adds dialects
/// to qfuse's own and to those that it reads or lowers to. Each function
/// returns the exit status, and may run only once in a process.
int optMain(int argc, char **argv, const mlir::DialectRegistry *more = nullptr);
int translateMain(int argc, char **argv);

} // namespace qfuse

#endif // QFUSE_TOOLS_MAIN_H
