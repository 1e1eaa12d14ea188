// The passes that repair and fuse a quantized model.

#ifndef QFUSE_TRANSFORMS_PASSES_TD
#define QFUSE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

/// A pass that edits every block inside the op that it runs on: a module, or a
/// function. That op gets the ledger.
class QFuse_Pass<string name, list<Option> own = []> : Pass<"qfuse-" # name> {
  let baseClass = "::qfuse::TargetedPass";
  let dependentDialects = ["::qfuse::QFuseDialect"];
  let options = [
    Option<"target", "target", "std::string", [{"generic"}],
           "A built-in target or the path of a target file">,
    Option<"exact", "exact", "bool", "false", "Make no requantizing edit">,
    ListOption<"keep", "keep", "std::string",
               "Ids of edits, or names of rules, to deny">,
  ] # own;
}

/// A pass that reads ranges.
class QFuse_CalibratedPass<string name, list<Option> own = []> : QFuse_Pass<name, [
    ListOption<"stats", "stats", "std::string",
               "Files of statistics, AIMET encodings or TensorRT caches">,
    Option<"calibrator", "calibrator", "std::string", [{"mse"}],
           "How statistics become ranges">,
  ] # own>;

/// A pass that chooses which tensors to quantize.
class QFuse_PlacingPass<string name, list<Option> own = []> : QFuse_CalibratedPass<name, [
    Option<"config", "config", "std::string", "", "An AIMET config file">,
    ListOption<"exclude", "exclude", "std::string",
               "Names of nodes to leave in float, or glob patterns">,
  ] # own>;

def RaiseIdiomsPass : QFuse_Pass<"raise-idioms"> {
  let summary = "Replace the arithmetic that spells a norm or an activation by one op";
  let description = [{
    Finds layer, RMS and group norms with their gain and bias, softmax and its
    guard against NaN, SiLU, hard swish and GELU. Nothing else may read the values
    in between. `--qfuse-optimize` runs this pass only for a target that lists the
    rule under `rewrites`, since other runtimes look for the spelling itself.

    | Rule | Kind |
    |---|---|
    | `raise-idiom` | rounding |
  }];
}

def ConvertGridsPass : QFuse_Pass<"convert-grids"> {
  let summary = "Move 8-bit tensors to the target's integer types";
  let description = [{
    This pass does nothing unless the target has an `activation_type`.

    - An activation gets that type, and a weight gets int8 unless its sums would
      saturate. Both conversions only shift the codes.
    - An activation gets a new grid over the same range if it has a scale per channel,
      or if it is asymmetric and the target is symmetric. The old grid may have
      stood in for a Relu by saturating at zero. That Relu is then written out.
    - A weight is rounded again if its scales run along the wrong axis, if the target
      refuses its zero points, or if its codes exceed `max_weight_code`. For a
      symmetric target, so are other constants, such as embedding tables.

    Codes that the model takes or returns as plain integers stay as they are.

    | Rule | Kind |
    |---|---|
    | `convert-activation`, `convert-weight` | exact for a shift; else requantizing |
  }];
}

def DropPairsPass : QFuse_Pass<"drop-pairs"> {
  let summary = "Remove quantizers from the middle of a supergroup";
  let description = [{
    A file for one runtime has Q/DQ pairs where another runtime wants none: between
    a layer and its batch norm, activation or residual sum, or inside a SiLU. The
    target's `rewrites` say what this pass does:

    - With `drop-pair`, it removes each such pair, if another quantizer follows.
    - Without `absorb-clamp`, it moves a clamp that reads a quantizer's codes before
      that quantizer.
    - With `merge-pairs`, it replaces two pairs in a row by one. The new grid spans
      the values that both old grids hold.

    | Rule | Kind |
    |---|---|
    | `drop-pair` | requantizing; exact for a clamp on codes |
    | `merge-pairs` | requantizing |
  }];
}

def FoldBatchNormPass : QFuse_Pass<"fold-batch-norm"> {
  let summary = "Fold batch norms into the layers beside them";
  let description = [{
    A batch norm after a convolution or matrix product becomes part of that
    layer's weight and bias. So does a sum, difference, product or quotient with
    one constant per channel. Shared weights are copied.

    Float weights are multiplied. Quantized weights keep their trained codes:
    each channel's scale takes the magnitude of the factor, and its codes are
    mirrored about the zero point if the factor is negative. The bias is float.
    A channel whose scale gets so small that its bias would overflow a runtime's
    int32 is given a larger one.

    A batch norm before a layer with float weights and no padding folds too.
    Where the target fuses no batch norm, one that cannot fold is written as a
    product and a sum.

    | Rule | Kind |
    |---|---|
    | `fold-batch-norm` | rounding; requantizing if a code such as -128 has no mirror image and moves by one step |
    | `expand-batch-norm` | rounding |
  }];
}

def ApplyRecipePass : QFuse_PlacingPass<"apply-recipe", [
    Option<"equalize", "equalize", "bool", "false",
           "Even out the channels of a layer's input first">,
    Option<"correctBias", "correct-bias", "bool", "false",
           "Cancel the mean error of rounded weights in the bias">,
  ]> {
  let summary = "Quantize the layers of a float model";
  let description = [{
    Without a config, each convolution and matrix product gets symmetric int8
    weights per channel and asymmetric uint8 inputs. A layer whose input has no
    range stays float, and is reported. `--qfuse-place-qdq` then adds what else
    the target wants. With a config, the config decides which tensors are
    quantized, and how. [Quantizing](quantizing.md) describes both.

    With `equalize`, each channel of a layer's input is divided by a factor that
    the weights are multiplied by. The division is folded into the layer or norm
    before, or else written as a product.

    An embedding table that is also the weight of a product shares that
    product's codes (`quantize-table`).

    | Rule | Kind |
    |---|---|
    | `quantize-layer`, `quantize-tensor`, `quantize-table` | requantizing |
    | `equalize-layers` | rounding; requantizing across a Clip with an upper bound |
    | `smooth-input` | rounding |
    | `quantize-bias` | rounding; `keep` cannot deny it |
  }];
}

def QuantizeWeightsPass : QFuse_PlacingPass<"quantize-weights", [
    Option<"weights", "weights", "std::string", [{"int4"}], "int4 or int8">,
    Option<"activations", "activations", "std::string", [{"float"}],
           "float, dynamic or int8">,
    Option<"blockSize", "block-size", "int64_t", "0",
           "How many weights share a scale; 0 for the target's default">,
    ListOption<"only", "only", "std::string", "Only store the weights of the layers that have these results">,
  ]> {
  let summary = "Give matrix products integer weights, in blocks or per channel";
  let description = [{
    Each product with a constant matrix reads a `qfuse.dequantize_blocks` whose
    blocks run along the summed axis. Int4 has zero points unless the target's
    weights are symmetric. With dynamic activations and no blocks, the product
    becomes ONNX's DynamicQuantizeLinear and MatMulInteger instead.

    By itself the pass rounds to nearest, after a search for the best clipping range.
    GPTQ and AWQ need samples, so `qfuse quantize` runs them and hands this pass
    their results. See [Low precision](low-precision.md).

    A layer's weight becomes int8 instead of int4 if the edit `narrow-weight` is denied for it.

    The option `only` makes the file smaller and leaves the layers in float. Each listed
    layer's weight of 65,536 elements or more is then stored as int8 codes, with a
    cast and a product that turn it back into floats. That rule is `quantize-weight`. The error
    budget uses it for the layers that it leaves in float.

    | Rule | Kind |
    |---|---|
    | `quantize-layer`, `quantize-weight`, `narrow-weight` | requantizing |
    | `smooth-input` | rounding |
  }];
}

def QuantizeFloat8Pass : QFuse_PlacingPass<"quantize-float8", [
    Option<"activations", "activations", "std::string", [{"fp8"}], "fp8 or float">,
  ]> {
  let summary = "Give layers FP8 weights and inputs";
  let description = [{
    Convolutions and products with a constant matrix get `f8E4M3FN` operands,
    each with one scale that takes its largest magnitude to 448. A convolution
    with groups or over 32 taps stays float, and so does a layer with under 16
    channels on a side.

    If the target lists `quantize-attention`, the two products around a softmax
    get FP8 operands too.

    | Rule | Kind |
    |---|---|
    | `quantize-layer`, `quantize-attention` | requantizing |
  }];
}

/// A pass that quantizes large constants that are no layer's weight.
class QFuse_StoringPass<string name> : QFuse_Pass<name, [
    ListOption<"exclude", "exclude", "std::string",
               "Names of nodes to leave in float, or glob patterns">,
    Option<"minElements", "min-elements", "int64_t", "65536",
           "Constants with fewer elements stay float">,
  ]>;

def QuantizeTablesPass : QFuse_StoringPass<"quantize-tables"> {
  let summary = "Store embedding tables as int8";
  let description = [{
    A float32 matrix of which only rows are looked up, on the way to some layer,
    gets symmetric int8 codes with a scale for each row. The lookup gathers codes
    and scales, unless the target has no `integer_moves`. A table stays float if
    some column would be off by over 10%, or if it is tied to a float layer.

    | Rule | Kind |
    |---|---|
    | `quantize-table` | requantizing |
  }];
}

def QuantizeRecurrentPass : QFuse_StoringPass<"quantize-recurrent"> {
  let summary = "Give LSTMs int8 weights";
  let description = [{
    For a target with `dynamic_kernels`, each LSTM with constant float32 weights
    becomes ONNX Runtime's DynamicQuantizeLSTM. One with a batch-first layout or
    with activations of its own stays as it is.

    | Rule | Kind |
    |---|---|
    | `quantize-recurrent` | requantizing |
  }];
}

def ConvertFormatsPass : QFuse_Pass<"convert-formats"> {
  let summary = "Put weights in blocks, and FP8, in the target's form";
  let description = [{
    A target with `block_sizes` and symmetric weights gets signed codes with
    positive scales and no zero point. ONNX Runtime gets the summed axis first.
    With `shield`, a LeakyRelu of slope 1 goes between a clamp and an FP8
    quantizer, since ONNX Runtime would delete the clamp. One also goes between a
    product with blocks and a clamp, which would keep that runtime from fusing.

    | Rule | Kind |
    |---|---|
    | `convert-weight` | exact if the codes only shift or move; else requantizing |
    | `shield` | exact |
  }];
}

def PlaceQDQPass : QFuse_PlacingPass<"place-qdq"> {
  let summary = "Give each integer kernel quantized inputs";
  let description = [{
    QAT toolkits quantize the input of each layer and nothing else. A residual
    sum then reads its skip edge in float, which forces the producer to write
    floats as well as codes.

    This pass gives a quantizer to each float input that the target wants as
    codes. The grid comes from the first of these that exists:

    1. A trained quantizer on the same values.
    2. The statistics in `stats`.
    3. The bounds of an activation such as Relu6.
    4. For an addend with no other reader, the grids of the sum and of the other addend.

    With none of these, the edge stays float and is reported. Layers with
    float weights are left alone, and so is a transformer's residual stream. With
    a `config` and a target that obeys it, no quantizer is added.

    The pass also merges equal quantizers of one tensor, and stores each quantized
    weight as its codes. If the model clips, transposes or reshapes those codes, the
    pass stores the result.

    | Rule | Kind |
    |---|---|
    | `store-weights`, `merge-quantizers` | exact |
    | `quantize-input`, `quantize-skip` | requantizing |
  }];
}

def UnifyConcatScalesPass : QFuse_Pass<"unify-concat-scales"> {
  let summary = "Put tensors that meet at a concat on one grid";
  let description = [{
    A concat whose inputs and result share a grid is a copy; any other one
    requantizes. This pass gives one grid to each *scale class*: the quantizers
    that concats, splits and other commuting ops connect, and those that read
    the same tensor. The grid is the widest of the class if that covers the
    others, and else spans them all.

    A class stays as it is if its finest tensor would lose more than the
    target's `max_lost_bits`, or if a tensor whose grid would change is a model
    input or output or is read as plain integers. A Relu or Clip that only
    survived as a quantizer's saturation is written out again. An int32 bias is
    moved to its layer's new scale, or to float if it would not fit.

    | Rule | Kind |
    |---|---|
    | `unify-scales` | requantizing |
    | `rescale-bias` | rounding; `keep` cannot deny it |
  }];
}

def PropagateQDQPass : QFuse_Pass<"propagate-qdq"> {
  let summary = "Move quantize ops up and dequantize ops down";
  let description = [{
    A quantize behind a max pool cannot fuse with the convolution before it.
    Since `quantize(max_pool(x))` is `max_pool(quantize(x))`, the pool can run on
    codes instead. This pass does so for every op that implements
    `CommutingOpInterface`, in both directions, and cancels a quantize against a
    dequantize from the same grid. Results are the same bit for bit on inputs
    without NaN.

    An op of another dialect that refuses quantized types is crossed too, if it
    has a [`StorageOpInterface`](embedding.md#your-own-ops).

    A quantize moves up only if all readers of the op want the same codes. It
    does not cross an op that drops elements while anything above is still read
    in float, since its range was not trained on what was dropped.

    A node that reads only a shape, or the order of dequantized elements as
    ArgMax does, is given codes instead. A product with a constant is not moved
    into a scale: that is exact only for powers of two, and it fuses anyway.

    | Rule | Kind |
    |---|---|
    | `hoist-quantize`, `sink-dequantize`, `cancel-requantize`, `read-codes` | exact |
  }];
}

def LegalizePass : QFuse_CalibratedPass<"legalize"> {
  let summary = "Complete each integer kernel in the target's own form";
  let description = [{
    Gives one quantizer to the result of each op in the target's `quantized_outputs`,
    and stores biases as the target's `bias_type`. The other rules below apply if the
    target lists them under `rewrites`, or has the key that their row names.

    | Rule | Does | Kind |
    |---|---|---|
    | `quantize-output` | Puts a result on a trained or calibrated grid | requantizing |
    | `convert-bias` | To int32 at the scale of the sum, or to float | rounding; exact |
    | `split-silu` | Writes a sigmoid, a quantizer and a product | requantizing |
    | `start-at-zero` | With `absorb-clamp`: moves the zero point of a Relu's grid to the lowest code. The scale stays, unless a Clip's bound needs a finer one | requantizing |
    | `absorb-clamp` | Drops a clamp that its quantizer implies, or runs it on codes | exact |
    | `pad-channels` | Pads a convolution's input to a multiple of 4 channels, if that adds at most a third and the window is at most 5 wide | exact |
    | `transpose-to-conv` | Writes a transposed convolution whose windows do not overlap as a 1x1 convolution and a shuffle | rounding |
    | `limit-pairs` | With `max_pair_sum`: shrinks the pairs of weights that exceed it, or widens their channel's scale, if the weight then changes by at most 2% | requantizing |
    | `convert-weight` | Otherwise stores such a weight as uint8 | exact |
    | `shield` | Keeps ONNX Runtime from running an op on integers, where its result would be wrong | exact |
    | `matmul-to-gemm` | Gives a product on tokens its bias, and folds alpha and beta away | rounding |
    | `restore-layer` | Undoes `pad-channels`, and `matmul-to-gemm` before a pointwise op | exact; rounding |

    A *shield* is a LeakyRelu of slope 1, which changes no value but hides a DQ from
    the runtime's fusions. These ops get one:

    - A layer with a float weight, with a float16 bias, or with a bias that overflows int32.
    - An average pool that has dilations, or that counts padding and rounds its size up.
    - A product with scales per row on its left, or per column of a stack of matrices.
    - A concat that requantizes in float16.
  }];
}

def UseFloat16Pass : QFuse_CalibratedPass<"use-float16"> {
  let summary = "Move what stays float to float16";
  let description = [{
    If the target lists `use-float16`, this pass converts the layers, pools, moves,
    activations, arithmetic and norms of the dialect to float16. Scales are rounded up
    to float16 values.

    The model's inputs and outputs stay float32, behind casts, and so do all other nodes.
    An op also stays float32 if one of its constants, grids or calibrated ranges exceeds
    half of the largest float16.

    | Rule | Kind |
    |---|---|
    | `use-float16` | requantizing |
  }];
}

def FuseSupergroupsPass : QFuse_Pass<"fuse-supergroups"> {
  let summary = "Wrap the ops of each kernel in a supergroup";
  let description = [{
    Each chain that one of the target's patterns accepts becomes a
    `qfuse.supergroup`, with the dequantize ops before it and the quantize ops
    after it. A chain ends at a value with a second reader. Of two layers that
    meet at a sum, the later takes it.

    | Rule | Kind |
    |---|---|
    | `fuse` | exact |
  }];
}

def DissolveSupergroupsPass : Pass<"qfuse-dissolve-supergroups"> {
  let summary = "Put the ops of each supergroup back in its place";
  let description = [{
    The inverse of `--qfuse-fuse-supergroups`, for a compiler that wants the repairs
    and fuses by itself. No value changes.
  }];
}

def TakePixelsPass : Pass<"qfuse-take-pixels", "::mlir::ModuleOp"> {
  let summary = "Have a model take 8-bit pixels, and normalize them itself";
  let description = [{
    The model needs one input of floats with four axes, of which the second or the last
    has one or three channels. That input becomes one of `ui8` with the channels last,
    as image decoders give it. The model then starts by computing
    `(pixel / 255 - mean) / deviation`, as a product and a sum.
  }];
  let options = [
    ListOption<"means", "mean", "float", "The mean of pixels from 0 to 1: one number, or one for each channel">,
    ListOption<"deviations", "deviation", "float", "Their standard deviation: one number, or one for each channel">,
  ];
  let dependentDialects = ["::qfuse::QFuseDialect"];
}

def PrintStatisticsPass : Pass<"qfuse-print-statistics", "::mlir::ModuleOp"> {
  let summary = "Count the ledger's entries by pass, rule and kind";
  let description = [{
    Prints each count on a line of the standard error. Unlike `--mlir-pass-statistics`,
    this also works with a release build of MLIR.
  }];
}

#endif // QFUSE_TRANSFORMS_PASSES_TD
