// From which opset on each grid and each op on codes can be written.

#include "Opsets.h"

#include "Node.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Target/ONNX/OpTable.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

Opsets Opsets::of(const ModelProto &model) {
  Opsets opsets;
  for (const onnx::OperatorSetIdProto &opset : model.opset_import()) {
    if (isStandardDomain(opset.domain()))
      opsets.standard = opset.version();
    opsets.hasMicrosoft |= opset.domain() == microsoftDomain;
  }
  return opsets;
}

std::optional<StringRef>
Opsets::findQuantizationDomain(numerics::Storage storage,
                               bool isPerAxis) const {
  unsigned bits = storage.bits;
  if (!getIntegerType(bits, storage.isSigned) || bits > 32 ||
      (bits == 32 && !storage.isSigned))
    return std::nullopt;
  int64_t since = bits == 2                 ? 25
                  : bits == 4 || bits == 16 ? 21
                  : isPerAxis               ? 13
                                            : 10;
  if (standard >= since)
    return "";
  if (hasMicrosoft && bits != 2)
    return microsoftDomain;
  return std::nullopt;
}

bool Opsets::hasIntegerForm(StringRef opType, numerics::Storage storage) const {
  struct Form {
    int64_t since = INT64_MAX;
    enum { Uint8, Bytes, AllWidths } types = Bytes;
  };
  static const llvm::StringMap<Form> forms = {
      {"Concat", {7, Form::AllWidths}},
      {"Flatten", {9, Form::AllWidths}},
      {"Gather", {7, Form::AllWidths}},
      {"Reshape", {7, Form::AllWidths}},
      {"Slice", {7, Form::AllWidths}},
      {"Split", {7, Form::AllWidths}},
      {"Squeeze", {7, Form::AllWidths}},
      {"Transpose", {7, Form::AllWidths}},
      {"Unsqueeze", {7, Form::AllWidths}},
      {"Expand", {8, Form::AllWidths}},
      {"Tile", {7, Form::AllWidths}},
      {"Clip", {12}},
      {"GatherElements", {11}},
      {"GatherND", {11}},
      {"MaxPool", {12}},
      {"Pad", {11}},
      {"ReduceMax", {12}},
      {"ReduceMin", {12}},
      {"Resize", {10}},
      {"DepthToSpace", {13, Form::Uint8}},
      {"Where", {9, Form::Uint8}},
  };
  Form form = forms.lookup(opType);
  if (floatMoves || standard < form.since)
    return false;
  if (form.types == Form::AllWidths)
    return storage.bits >= 8;
  return storage.bits == 8 && (form.types == Form::Bytes || !storage.isSigned);
}

int64_t onnxio::getFirstOpset(StringRef poolType, WindowAttr window) {
  if (llvm::any_of(window.getDilations(),
                   [](int64_t step) { return step != 1; }))
    return poolType == "MaxPool" ? 10 : 19;
  return window.getMode() == WindowMode::Ceil ? 10 : oldestOpset;
}

StringRef onnxio::getCommutingOpType(Operation *op) {
  if (!isa<CommutingOpInterface>(op))
    return {};
  // A Relu on codes is written as a Clip.
  return isa<ClampOp>(op) ? "Clip" : getOnnxOpType(op);
}
