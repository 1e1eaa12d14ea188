// The conversions between upstream's casts and those of qfuse.

#ifndef QFUSE_CONVERSION_QUANT_PASSES_TD
#define QFUSE_CONVERSION_QUANT_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertFromQuantPass : Pass<"convert-quant-to-qfuse", "::mlir::ModuleOp"> {
  let summary = "Read `quant.qcast` and `quant.dcast` as ONNX's Q and DQ";
  let description = [{
    Converts the casts of tensors whose grid is per tensor or per axis, expresses
    f32 and spans its whole integer type. Other casts stay. Run it before any
    canonicalization, which folds `dcast(qcast(x))` to `x`.

    `qfuse.quantize` rounds ties to even and saturates. Upstream's
    `--lower-quant-ops` truncates towards zero and does not saturate, so codes
    differ by up to one inside the range, and by any amount outside.
  }];
  let dependentDialects = ["::qfuse::QFuseDialect"];
}

def ConvertToQuantPass : Pass<"convert-qfuse-to-quant", "::mlir::ModuleOp"> {
  let summary = "Write Q and DQ as `quant.qcast` and `quant.dcast`";
  let description = [{
    For a back end that gives those casts ONNX's arithmetic itself: upstream's
    lowering and folding differ, as `--convert-quant-to-qfuse` says. Casts from
    or to another float type than f32 stay.
  }];
  let dependentDialects = ["::mlir::quant::QuantDialect"];
}

#endif // QFUSE_CONVERSION_QUANT_PASSES_TD
