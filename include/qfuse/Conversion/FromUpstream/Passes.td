// The conversions from upstream's dialects.

#ifndef QFUSE_CONVERSION_FROMUPSTREAM_PASSES_TD
#define QFUSE_CONVERSION_FROMUPSTREAM_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertFromLinalgPass : Pass<"convert-linalg-to-qfuse"> {
  let summary = "Raise linalg and tensor ops to the dialect";
  let description = [{
    Raises what it recognizes and leaves the rest: named and generic convolutions,
    products, pools and reductions of `f32` in any layout; elementwise ops whose
    bodies are `arith` and `math`; and transposes, reshapes, pads and concats. Only
    the first extent of a tensor may be dynamic.

    It then finds the quantizers, clamps, activations and norms that those ops
    spell, folds small constants, and moves transposes down until they cancel.

    What it raises is the same function, with two exceptions. Sums of floats may be
    taken in another order. A quantizer that multiplies by the reciprocal of its
    scale becomes one that divides, which moves a value at a tie by one step.
  }];
  let dependentDialects = ["::qfuse::QFuseDialect"];
}

def ConvertFromTosaPass : Pass<"convert-tosa-to-qfuse"> {
  let summary = "Raise TOSA ops to the dialect";
  let description = [{
    Does for TOSA's float ops what `--convert-linalg-to-qfuse` does for linalg's.
    Integer convolutions and `tosa.rescale` stay.
  }];
  let dependentDialects = ["::qfuse::QFuseDialect"];
}

#endif // QFUSE_CONVERSION_FROMUPSTREAM_PASSES_TD
