// One MLIR attribute for each of ONNX's kinds.

#include "NodeAttributes.h"

#include "Target/ONNX/Proto/Types.h"
#include "mlir/IR/BuiltinTypes.h"
#include "qfuse/Target/ONNX/Raise.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

static Attribute convertTensor(Builder &builder, const Tensor &tensor) {
  DataType type =
      tensor.type == TensorProto::BOOL ? TensorProto::UINT8 : tensor.type;
  if (!isFloat(type) && !isInteger(type))
    return {};
  return DenseElementsAttr::getFromRawBuffer(
      RankedTensorType::get(tensor.shape,
                            toElementType(builder.getContext(), type)),
      ArrayRef(tensor.data->data(), tensor.data->size()));
}

static Attribute convertScalar(Builder &builder, const TensorProto &given) {
  if (!getBits(given.data_type()) ||
      multiply(ArrayRef(given.dims().data(), given.dims_size())) != 1)
    return {};
  TensorProto copy = given;
  std::optional<Tensor> tensor = expectedToOptional(Tensor::take(copy));
  return tensor ? convertTensor(builder, *tensor) : Attribute();
}

static Attribute convert(Builder &builder, const AttributeProto &attribute) {
  switch (attribute.type()) {
  case AttributeProto::INT:
    return builder.getI64IntegerAttr(attribute.i());
  case AttributeProto::FLOAT:
    return builder.getF32FloatAttr(attribute.f());
  case AttributeProto::STRING:
    return builder.getStringAttr(attribute.s());
  case AttributeProto::INTS:
    return builder.getDenseI64ArrayAttr(
        ArrayRef(attribute.ints().data(), attribute.ints_size()));
  case AttributeProto::FLOATS:
    return builder.getDenseF32ArrayAttr(
        ArrayRef(attribute.floats().data(), attribute.floats_size()));
  case AttributeProto::TENSOR:
    return convertScalar(builder, attribute.t());
  default:
    return {};
  }
}

DictionaryAttr onnxio::convertAttributes(Builder &builder, const Node &node) {
  NamedAttrList attributes;
  for (const AttributeProto &attribute : node.proto.attribute())
    if (Attribute value = convert(builder, attribute);
        !attribute.name().empty())
      attributes.set(attribute.name(), value ? value : builder.getUnitAttr());
  for (auto [name, names] :
       {std::pair(absentInputsName, &node.proto.input()),
        std::pair(absentOutputsName, &node.proto.output())}) {
    Shape absent;
    for (auto [position, own] : llvm::enumerate(*names))
      if (own.empty())
        absent.push_back(position);
    if (!absent.empty())
      attributes.set(name, builder.getDenseI64ArrayAttr(absent));
  }
  return attributes.getDictionary(builder.getContext());
}
