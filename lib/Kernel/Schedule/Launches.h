// Packing kernels that do not depend on each other into one launch.

#ifndef QFUSE_LIB_KERNEL_SCHEDULE_LAUNCHES_H
#define QFUSE_LIB_KERNEL_SCHEDULE_LAUNCHES_H

#include "Codegen/Epilogue.h"
#include "Codegen/Program.h"

namespace qfuse::cuda {

/// At small batches most kernels leave multiprocessors idle, and siblings that
/// read one tensor find it in L2 if they run together. So a kernel joins the
/// earliest launch that can take it, in which it gets a range of the blocks.
class Launches {
public:
  struct Options {
    /// Kernels of different tiles share a launch only up to so many blocks.
    /// With 0, none shares one.
    int64_t maxBlocks;
    bool startEarly;
    /// Leaves out all kernels but those with a tile.
    bool onlyProducts;
  };
  Launches(Program &program, Options options)
      : program(program), options(options) {}

  /// `emit` fills the kernel, and returns its number of blocks. Each byte of a
  /// tensor must be written once, by a kernel that is added before its readers.
  void add(const LaunchKind &kind, mlir::Location location,
           llvm::ArrayRef<Output> outputs,
           llvm::function_ref<int64_t(Emitter &)> emit);
  /// Hands all launches to the program.
  void flush();

private:
  struct Part {
    std::unique_ptr<Emitter> emitter;
    int64_t blocks;
    LaunchKind kind;
    mlir::Location location;
  };
  using Launch = std::vector<Part>;

  bool canJoin(const Launch &launch, const Part &part) const;
  void launchTogether(Launch &launch);

  Program &program;
  Options options;
  std::vector<Launch> launches;
  /// For each buffer, the launch after the last that writes it.
  llvm::DenseMap<mlir::Value, size_t> ready;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_KERNEL_SCHEDULE_LAUNCHES_H
