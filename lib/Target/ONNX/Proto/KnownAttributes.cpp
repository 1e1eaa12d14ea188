// An op that is not listed has no attribute that qfuse knows.

#include "KnownAttributes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace qfuse;

/// Ops, and the attributes that they have in any opset from 7 on.
constexpr std::pair<StringLiteral, StringLiteral> families[] = {
    {"ArgMax ArgMin", "axis keepdims select_last_index"},
    {"Attention", "is_causal kv_num_heads q_num_heads qk_matmul_output_mode "
                  "scale softcap softmax_precision"},
    {"AveragePool", "auto_pad ceil_mode count_include_pad dilations "
                    "kernel_shape pads strides"},
    {"BatchNormalization", "epsilon momentum spatial training_mode"},
    {"BitShift", "direction"},
    {"Cast", "round_mode saturate to"},
    {"CastLike", "round_mode saturate"},
    {"Celu Elu LeakyRelu Swish ThresholdedRelu", "alpha"},
    {"CenterCropPad MeanVarianceNormalization Squeeze Unsqueeze", "axes"},
    {"Clip", "max min"},
    {"Col2Im", "dilations pads strides"},
    {"Compress Concat Flatten Gather GatherElements Hardmax LogSoftmax OneHot "
     "Scatter Softmax",
     "axis"},
    {"ConstantOfShape", "value"},
    {"Conv ConvInteger", "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", "auto_pad dilations group kernel_shape output_padding "
                      "output_shape pads strides"},
    {"CumSum", "exclusive reverse"},
    {"DeformConv", "dilations group kernel_shape offset_group pads strides"},
    {"DepthToSpace", "blocksize mode"},
    {"DequantizeLinear", "axis block_size output_dtype"},
    {"Dropout", "ratio seed"},
    {"Einsum", "equation"},
    {"EyeLike", "dtype k"},
    {"GRU", "activation_alpha activation_beta activations clip direction "
            "hidden_size layout linear_before_reset"},
    {"GatherND", "batch_dims"},
    {"Gelu", "approximate"},
    {"Gemm", "alpha beta transA transB"},
    {"GlobalLpPool", "p"},
    {"GridSample", "align_corners mode padding_mode"},
    {"GroupNormalization", "epsilon num_groups stash_type"},
    {"HardSigmoid", "alpha beta"},
    {"If", "else_branch then_branch"},
    {"InstanceNormalization", "epsilon"},
    {"IsInf", "detect_negative detect_positive"},
    {"LRN", "alpha beta bias size"},
    {"LSTM", "activation_alpha activation_beta activations clip direction "
             "hidden_size input_forget layout"},
    {"LayerNormalization", "axis epsilon stash_type"},
    {"Loop", "body"},
    {"LpNormalization", "axis p"},
    {"LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool",
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxRoiPool", "pooled_shape spatial_scale"},
    {"MaxUnpool", "kernel_shape pads strides"},
    {"Mod", "fmod"},
    {"NonMaxSuppression", "center_point_box"},
    {"Pad", "mode pads value"},
    {"QuantizeLinear", "axis block_size output_dtype precision saturate"},
    {"RNN", "activation_alpha activation_beta activations clip direction "
            "hidden_size layout"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
     "ReduceMin ReduceProd ReduceSum ReduceSumSquare",
     "axes keepdims noop_with_empty_axes"},
    {"Reshape", "allowzero"},
    {"Resize", "antialias axes coordinate_transformation_mode cubic_coeff_a "
               "exclude_outside extrapolation_value keep_aspect_ratio_policy "
               "mode nearest_mode"},
    {"ReverseSequence", "batch_axis time_axis"},
    {"RoiAlign", "coordinate_transformation_mode mode output_height "
                 "output_width sampling_ratio spatial_scale"},
    {"RMSNormalization", "axis epsilon stash_type"},
    {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim"},
    {"Scan", "body directions num_scan_inputs scan_input_axes "
             "scan_input_directions scan_output_axes scan_output_directions"},
    {"ScatterElements", "axis reduction"},
    {"ScatterND", "reduction"},
    {"Selu", "alpha gamma"},
    {"Shape", "end start"},
    {"Shrink", "bias lambd"},
    {"Slice", "axes ends starts"},
    {"SpaceToDepth", "blocksize mode"},
    {"Split", "axis num_outputs split"},
    {"TopK", "axis k largest sorted"},
    {"Transpose", "perm"},
    {"Trilu", "upper"},
    {"Upsample", "mode scales"},
};

bool onnxio::hasUnknownAttribute(const NodeProto &node) {
  static const StringMap<StringRef> known = [] {
    StringMap<StringRef> attributes;
    for (auto [opTypes, names] : families)
      for (StringRef opType : split(opTypes, ' '))
        attributes[opType] = names;
    return attributes;
  }();
  return any_of(node.attribute(), [&](const AttributeProto &attribute) {
    // Names that begin with two underscores are a tool's own notes.
    return !attribute.name().starts_with("__") &&
           !is_contained(split(known.lookup(node.op_type()), ' '),
                         attribute.name());
  });
}
