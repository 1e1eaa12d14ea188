// Kernels that calibrate tensors where they are, on a GPU.
//
// Each program is a module like the result of `--convert-qfuse-to-gpu`. A
// program updates one of the structs below in place. The caller sets the
// struct's address and size, and zeroes the rest.

#ifndef QFUSE_CODEGEN_CALIBRATIONKERNELS_H
#define QFUSE_CODEGEN_CALIBRATIONKERNELS_H

#include "mlir/IR/BuiltinOps.h"
#include "qfuse/Codegen/Architecture.h"
#include "qfuse/Numerics/Histogram.h"

namespace qfuse::cuda {

/// Counts `size` floats as `numerics::Histogram` does.
struct HistogramState {
  uint64_t address, size;
  /// The bits of the largest finite magnitude of each sign.
  uint32_t high, low;
  uint64_t positive[numerics::Histogram::numBins],
      negative[numerics::Histogram::numBins], zeros, nonFinite;
};

/// Scores each candidate of the entropy search over `size` 64-bit counts.
struct EntropyState {
  static constexpr size_t levels = 128, maxBins = 8192;
  /// The scale of the fixed-point divergences. A divergence of one bit lies
  /// between `unit / 2` and `unit`.
  static constexpr int64_t unit = int64_t{1} << 56;
  static constexpr int64_t refused = INT64_MAX;

  uint64_t address, size, total;
  uint64_t logarithms[maxBins];
  /// By the number of bins that a candidate keeps, less `levels`.
  int64_t divergences[maxBins];
};

mlir::OwningOpRef<mlir::ModuleOp>
buildHistogramProgram(mlir::MLIRContext *context,
                      const Architecture &architecture);
/// A program for exactly `bins` counts. `bins` must exceed
/// `EntropyState::levels`.
mlir::OwningOpRef<mlir::ModuleOp>
buildEntropyProgram(mlir::MLIRContext *context, size_t bins);

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_CALIBRATIONKERNELS_H
