// qfuse-opt and qfuse-translate as functions, which the Python package shares.

#ifndef QFUSE_TOOLS_MAIN_H
#define QFUSE_TOOLS_MAIN_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace qfuse {

/// Knows qfuse's dialects, those that it reads or lowers to, and what is in
/// `more`. Each function returns the exit status, and runs once in a process.
int optMain(int argc, char **argv, const mlir::DialectRegistry *more = nullptr);
int translateMain(int argc, char **argv);

} // namespace qfuse

#endif // QFUSE_TOOLS_MAIN_H
