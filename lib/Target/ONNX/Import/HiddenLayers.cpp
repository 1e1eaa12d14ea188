// The layers are known by their names, in any domain.

#include "HiddenLayers.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

constexpr StringLiteral floatLayers[] = {"Attention",
                                         "Conv",
                                         "ConvTranspose",
                                         "DeformConv",
                                         "Einsum",
                                         "FusedConv",
                                         "FusedGemm",
                                         "FusedMatMul",
                                         "GRU",
                                         "Gemm",
                                         "GroupQueryAttention",
                                         "LSTM",
                                         "MatMul",
                                         "MultiHeadAttention",
                                         "RNN"};
constexpr StringLiteral quantizedLayers[] = {"ConvInteger",
                                             "DynamicQuantizeLSTM",
                                             "DynamicQuantizeMatMul",
                                             "GemmFloat8",
                                             "MatMulBnb4",
                                             "MatMulInteger",
                                             "MatMulIntegerToFloat",
                                             "MatMulNBits",
                                             "QAttention",
                                             "QGemm",
                                             "QLinearConv",
                                             "QLinearMatMul"};

void HiddenLayers::Counts::operator+=(Counts other) {
  // Functions that call each other can hold more than any integer counts.
  constexpr int64_t most = INT32_MAX;
  floats = std::min(floats + other.floats, most);
  quantized = std::min(quantized + other.quantized, most);
}

HiddenLayers::HiddenLayers(const ModelProto &model) {
  // Exporters list the functions that are called either first or last.
  auto note = [&](const onnx::FunctionProto &function) {
    Counts counts = count(function.node());
    functions[{function.domain(), function.name()}] = counts;
  };
  for_each(reverse(model.functions()), note);
  for_each(model.functions(), note);
}

HiddenLayers::Counts HiddenLayers::count(const NodeProto &node) const {
  if (auto called = functions.find({node.domain(), node.op_type()});
      called != functions.end())
    return called->second;
  Counts counts{node.input_size() > 1 &&
                    is_contained(floatLayers, node.op_type()),
                is_contained(quantizedLayers, node.op_type())};
  for (const AttributeProto &attribute : node.attribute()) {
    counts += count(attribute.g().node());
    for (const GraphProto &graph : attribute.graphs())
      counts += count(graph.node());
  }
  return counts;
}

HiddenLayers::Counts HiddenLayers::count(
    const google::protobuf::RepeatedPtrField<NodeProto> &nodes) const {
  Counts counts;
  StringSet<> dequantized;
  for (const NodeProto &node : nodes) {
    if (node.op_type() == "DequantizeLinear")
      dequantized.insert_range(node.output());
    bool readsCodes = is_contained(floatLayers, node.op_type()) &&
                      node.input_size() > 1 &&
                      dequantized.contains(node.input(0)) &&
                      dequantized.contains(node.input(1));
    counts += readsCodes ? Counts{.quantized = 1} : count(node);
  }
  return counts;
}
