// The passes that repair and fuse a quantized model.

#ifndef QFUSE_TRANSFORMS_PASSES_TD
#define QFUSE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

/// These run on the module because it holds the ledger.
class QFuse_Pass<string name, list<Option> own = []>
    : Pass<"qfuse-" # name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::qfuse::QFuseDialect"];
  let options = [
    Option<"target", "target", "std::string", [{"generic"}],
           "A built-in target or the path of a target file">,
    Option<"exact", "exact", "bool", "false", "Make no requantizing edit">,
    ListOption<"keep", "keep", "std::string",
               "Ids of edits, or whole rules, to leave undone">,
  ] # own;
}

/// A pass that adds quantizers.
class QFuse_PlacingPass<string name, list<Option> own = []> : QFuse_Pass<name, [
    ListOption<"stats", "stats", "std::string",
               "Files of statistics, AIMET encodings or TensorRT caches">,
    Option<"calibrator", "calibrator", "std::string", [{"mse"}],
           "How statistics become ranges">,
    Option<"config", "config", "std::string", "", "An AIMET config file">,
    ListOption<"exclude", "exclude", "std::string",
               "Names of nodes to leave in float, or glob patterns">,
  ] # own>;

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
    the target wants. With a config, that decides which tensors are quantized,
    and how. [Quantizing](quantizing.md) describes both.

    With `equalize`, each channel of a layer's input is divided by a factor that
    the weights are multiplied by. The division is folded into the layer or norm
    before, or else written as a product.

    | Rule | Kind |
    |---|---|
    | `quantize-layer`, `quantize-tensor` | requantizing |
    | `equalize-layers` | rounding; requantizing across a Clip with an upper bound |
    | `smooth-input` | rounding |
  }];
}

def PlaceQDQPass : QFuse_PlacingPass<"place-qdq"> {
  let summary = "Give each integer kernel quantized inputs";
  let description = [{
    QAT toolkits quantize the input of each layer and nothing else. A residual
    sum then reads its skip edge in float, which forces the producer to write
    floats as well as codes.

    This pass gives a quantizer to each float input that the target wants as
    codes. The grid is that of a trained quantizer on the same values, else it
    comes from `stats`, else from the bounds of an activation such as Relu6. With
    none of these, the edge stays float and is reported. Layers with float weights
    are left alone, and so is a transformer's residual stream. With a `config`
    and a target that obeys it, no quantizer is added.

    It also merges equal quantizers of one tensor, and stores quantized weights
    as their codes, already transposed if the model transposes them.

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
    | `rescale-bias` | rounding |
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

#endif // QFUSE_TRANSFORMS_PASSES_TD
