// A depthwise convolution and its expansion, for one rectangle of pixels.

#ifndef QFUSE_CODEGEN_DEPTHWISE_DEPTHWISEBLOCK_H
#define QFUSE_CODEGEN_DEPTHWISE_DEPTHWISEBLOCK_H

#include "Codegen/Gemm/ALoader.h"
#include "Codegen/Gemm/TileCost.h"
#include "Layout.h"

namespace qfuse::cuda {

/// A depthwise convolution, and optionally its *expansion*: the 1x1 convolution
/// before it that widens the channels.
struct DepthwiseLayers {
  DepthwiseLayers(std::optional<InnerLayer> first, InnerLayer second)
      : expansion(std::move(first)), depthwise(std::move(second)),
        records(expansion, depthwise) {}

  /// Whether their weights, windows and epilogues suit a `DepthwiseBlock`.
  bool areSupported() const;
  /// Whether a block can compute `rows` output pixels.
  bool accepts(int64_t rows) const;

  const WindowAxes &getWindow() const { return depthwise.gemm.windowAxes; }
  /// The layer that reads global memory.
  const Gemm &getFirst() const {
    return expansion ? expansion->gemm : depthwise.gemm;
  }
  int64_t getPixelBytes() const {
    return llvm::alignTo(getFirst().input.shape[1], chunkBytes);
  }
  int64_t getPixelPitch() const { return getPixelBytes() | chunkBytes; }
  /// How many rectangles of `rows` pixels cover one image, down and across.
  std::array<int64_t, 2> countRectangles(int64_t rows) const;
  int64_t countRowTiles(int64_t rows) const {
    return depthwise.gemm.batch.extent *
           llvm::product_of(countRectangles(rows));
  }
  int64_t getScratchBytes(int64_t rows, int64_t threads) const;
  /// The cost of a block that computes `numRecords` records.
  BlockCost getCost(int64_t rows, int64_t numRecords,
                    const Architecture &architecture, double copyRate) const;

  std::optional<InnerLayer> expansion;
  InnerLayer depthwise;
  Records records;
};

/// Computes `rows` output pixels. Layout.h defines places, records and quads.
///
/// Scratch memory has the input pixels at their places. A warp takes one record
/// of 16 channels at a time. The warp expands all places into a *plane* of its
/// own. It then convolves the plane on tensor cores, with two taps as the depth
/// of an `mma`.
class DepthwiseBlock {
public:
  DepthwiseBlock(Emitter &emitter, const Architecture &architecture,
                 const DepthwiseLayers &layers, const View &packed,
                 int64_t rows, int64_t scratchOffset, Int rowTile);

  /// A callback for the sums of four channels of one row of the block. The run
  /// has their column, their condition and their extra inputs.
  using Finish =
      llvm::function_ref<void(Epilogue::Run, llvm::ArrayRef<mlir::Value>)>;
  /// Computes `count` records from `first` on. An index past the end repeats
  /// the last record.
  void compute(Int first, int64_t count, Finish finish);
  ALoader::Row locate(Int row) const;

private:
  /// The input pixel of a place, and whether the image has it.
  std::pair<std::array<Int, 2>, mlir::Value> findPixel(Int place);
  void copyPixels();
  /// This lane's quads of a record.
  Values loadRecord(Int index);
  /// A run with the extra inputs of this lane's channels.
  Epilogue::Run beginRun(const InnerLayer &layer,
                         llvm::ArrayRef<mlir::Value> constants);
  void expand(llvm::ArrayRef<mlir::Value> record);
  void convolve(llvm::ArrayRef<mlir::Value> record, Int index,
                mlir::Value exists, Finish finish);

  Emitter &emitter;
  const Architecture &architecture;
  const DepthwiseLayers &layers;
  const Records &records;
  const WindowAxes &window;
  int64_t rows;
  Places places;
  mlir::Value shared, weights;
  Int thread, lane, warp;
  /// The first output pixel.
  Int image, top, left;
  /// Bit `i` says that the image has the place `8 * i + lane / 4`.
  Int inside;
  /// In shared memory: the input pixels, and this warp's plane.
  int64_t pixels;
  Int plane;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_DEPTHWISE_DEPTHWISEBLOCK_H
