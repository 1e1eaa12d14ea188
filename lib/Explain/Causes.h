// Why a runtime is slower than it could be, or wrong, in the user's terms.

#ifndef QFUSE_LIB_EXPLAIN_CAUSES_H
#define QFUSE_LIB_EXPLAIN_CAUSES_H

#include "qfuse/Dialect/Ops.h"

namespace qfuse {

struct Cause {
  llvm::StringLiteral name, reason;
  /// The fusion that the cause prevents. Empty for a warning.
  llvm::StringLiteral blocks;
  /// Empty if qfuse cannot tell whether anything is wrong.
  llvm::StringLiteral fix;
  EditKind fixKind = EditKind::Requantizing;
};

namespace causes {

inline constexpr Cause floatWeight{
    "float-weight", "A layer's weight has no quantizer.", "DQ + layer",
    "Quantize the layer. `qfuse quantize` does so, and keeps the existing "
    "quantizers."},
    floatInput{"float-input", "An op that could run on integers reads floats.",
               "DQ + op + Q", "Put a Q/DQ pair on that input."},
    floatProduct{"float-product", "A product of two activations reads floats.",
                 "DQ + MatMul",
                 "Quantize both inputs. `qfuse quantize` does so, and keeps "
                 "the existing quantizers."},
    floatOutput{
        "float-output",
        "An op has quantized inputs, but no quantizer reads its result.",
        "DQ + op + Q",
        "Put a Q/DQ pair on its result, after a Relu or Clip if one follows."},
    floatSkip{"float-skip",
              "A residual sum reads its skip input in float. So the kernels on "
              "both sides write floats, and a quantizer runs by itself.",
              "Conv + Add + Relu + Q",
              "Feed the sum from the Q/DQ pair that the block's first layer "
              "reads, or give the skip input its own."},
    floatReader{"float-reader",
                "A tensor is read both through a quantizer and in float.",
                "op + Q", "Have all its readers share one Q/DQ pair."},
    siblingScales{"sibling-scales",
                  "Several quantizers with different scales read one tensor.",
                  "op + Q", "Have all its readers share one Q/DQ pair."},
    lateQuantizer{
        "late-quantizer",
        "A quantizer stands behind a Concat, Split, Resize or the like, "
        "and the runtime does not move it across.",
        "layer + Q",
        "Quantize before those ops, with one scale on both sides."},
    concatScales{"concat-scales",
                 "A Concat's inputs and result have different scales, so the "
                 "Concat requantizes instead of copying.",
                 "Concat as a copy",
                 "Give its inputs and its result one scale."},
    requantize{
        "requantize",
        "A tensor is dequantized only to be quantized with another scale.",
        "DQ + Q cancelling", "Use one scale for both."},
    innerPair{
        "inner-pair",
        "A Q/DQ pair stands between a layer and the batch norm, activation "
        "or sum that it would fuse with.",
        "layer + activation or Add", "Remove the pair."},
    batchNorm{"batch-norm",
              "A batch norm stands between a layer and its quantizer.",
              "DQ + layer + Q",
              "Fold the batch norm into the weight's scales and the bias.",
              EditKind::Rounding},
    clamp{"clamp",
          "A Relu or Clip stands before a quantizer whose range goes past its "
          "bounds. A symmetric quantizer after a Relu is an example.",
          "layer + Relu + Q",
          "Start the grid at zero, or run the Clip on integers after the "
          "quantizer."},
    signedCodes{
        "signed-codes",
        "An int8 tensor has several readers, so the runtime does not turn "
        "it into uint8, which its x86 kernels need.",
        "DQ + layer + Q", "Use uint8, with 128 added to the zero point.",
        EditKind::Exact},
    wideCodes{"wide-codes",
              "The runtime has no kernel for codes of this width.",
              "DQ + layer + Q", "Quantize the float model to 8 bits."},
    biasType{
        "bias-type", "A layer's bias is not int32.", "DQ + layer + Q",
        "Store the bias as int32, at the input's scale times the weight's.",
        EditKind::Rounding},
    gemmBeta{"gemm-beta", "A Gemm's beta is not 1.", "DQ + Gemm",
             "Multiply beta into the bias.", EditKind::Rounding},
    transposedConv{"transposed-conv",
                   "The runtime has no integer ConvTranspose.",
                   "DQ + layer + Q",
                   "If the windows do not overlap, write the ConvTranspose as "
                   "a 1x1 Conv and a shuffle.",
                   EditKind::Rounding};

// Warnings.
inline constexpr Cause biasScale{
    "bias-scale",
    "Wrong results: an int32 bias is not at the input's scale times the "
    "weight's, but the runtime assumes that scale. ONNX Runtime 1.32 leaves "
    "such a Conv in float instead.",
    "", "Requantize the bias.", EditKind::Rounding},
    gemmAlpha{
        "gemm-alpha",
        "Wrong results: the runtime applies a quantized Gemm's alpha to its "
        "bias too. ONNX Runtime 1.32 leaves such a Gemm in float instead.",
        "", "Multiply alpha into the weight's scales.", EditKind::Rounding},
    weightAxis{
        "weight-axis",
        "Refused, or wrong results: a weight's scales do not run along the "
        "layer's output channels.",
        "", "Quantize the weight along that axis."},
    weightZeroPoints{"weight-zero-points",
                     "Refused: a weight's zero points differ between channels.",
                     "", "Quantize the weight symmetrically."},
    weightAtLoad{
        "weight-quantized-at-load",
        "Other results: a float weight between a DQ and a Q is quantized "
        "when the model loads, with one scale.",
        "", "Quantize the weight per channel with `qfuse quantize`."},
    saturation{
        "saturating-sums",
        "Wrong results: without VNNI, pairs of products saturate at 16 bits "
        "where two adjacent weights add up to more than 128.",
        "", "Limit those pairs of weights, or store the weights as uint8."},
    swamped{
        "swamped-input",
        "Lost results: a Concat's scale is so coarse that one of its inputs "
        "keeps only a few codes, as when a detector's scores meet its boxes.",
        "",
        "Quantize the float model again, and leave that Concat in float, as "
        "`qfuse quantize` does."},
    mergedPairs{
        "merged-pairs",
        "Other results: the runtime merges two Q/DQ pairs in a row into "
        "one with a third scale.",
        "", "Keep one pair, or set session.disable_double_qdq_remover."},
    propagatedType{
        "propagated-int8",
        "Refused by ONNX Runtime 1.32: from opset 21 on, the runtime "
        "moves an int8 pair across a MaxPool, Reshape or the like, "
        "and then fails to make it uint8.",
        "", "Use uint8, with 128 added to the zero point.", EditKind::Exact},
    channelActivations{"per-channel-activation",
                       "Refused: an activation has a scale per channel.", "",
                       "Use one scale that covers all channels."},
    asymmetric{"not-symmetric-int8",
               "Refused: a quantizer is not int8 with a zero point of 0.", "",
               "Use symmetric int8."},
    scaleSign{
        "scale-not-positive",
        "Refused: a quantizer has a scale that is zero or negative.", "",
        "Give a channel of zeros any positive scale, and negate the codes "
        "of one with a negative scale.",
        EditKind::Exact},
    narrowCodes{"narrow-codes",
                "Refused: fewer than 8 bits are only for the int4 weight of a "
                "matrix product, whose last extent must be even.",
                "", "Quantize the float model to 8 bits."},
    quantizedBias{"quantized-bias",
                  "Refused by some versions: a bias is int32.", "",
                  "Store the bias as floats.", EditKind::Exact},
    productScales{"product-scales",
                  "Refused, or left in float: the runtime's integer product "
                  "takes no scale per row on its "
                  "left, and none per column for a stack of matrices.",
                  "",
                  "Keep the product in float, or give the constant one scale.",
                  EditKind::Exact},
    clampBeforeFloat8{
        "relu-before-fp8",
        "Wrong results: ONNX Runtime 1.32 deletes a Relu before an "
        "FP8 quantizer, so negative values pass.",
        "", "Put a LeakyRelu of slope 1 between the two.", EditKind::Exact},
    unfusedBlocks{
        "unfused-blocks",
        "Slow: a weight in blocks is dequantized in every run. MatMulNBits "
        "takes a float input, one reader, the summed axis first, blocks of a "
        "power of two from 16, and no Relu or Clip straight after it.",
        "",
        "Store the weight that way, and put a LeakyRelu of slope 1 before the "
        "Relu.",
        EditKind::Exact},
    asymmetricBlocks{"asymmetric-blocks",
                     "Refused: a weight in blocks is unsigned, or has zero "
                     "points or scales that are not positive.",
                     "",
                     "Round the weight to signed codes with positive scales."},
    otherLayers{"other-layers",
                "Not analysed: these nodes are or hold layers that qfuse only "
                "passes through, such as an LSTM, a MatMulInteger, a "
                "MatMulNBits, or those inside an If, a Loop or a function.",
                "", ""},
    otherFormat{"other-format",
                "Not analysed: these layers are quantized as FP8, in blocks "
                "or with scales that are not positive constants.",
                "", ""},
    integerOps{"integer-op",
               "Refused: a node such as QLinearConv works on plain integers.",
               "", "Write the node as a DQ, a float op and a Q.",
               EditKind::Rounding};

} // namespace causes
} // namespace qfuse

#endif // QFUSE_LIB_EXPLAIN_CAUSES_H
