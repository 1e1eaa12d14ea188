// ONNX's types as MLIR's, and back. Signed integers are signless in MLIR.

#include "Types.h"

#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Ops.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

static_assert(dynamic == ShapedType::kDynamic);

template <typename Float>
static Type get(MLIRContext *context) {
  return Float::get(context);
}

template <typename Float>
static Type getComplex(MLIRContext *context) {
  return ComplexType::get(Float::get(context));
}

constexpr std::pair<DataType, Type (*)(MLIRContext *)> nonIntegers[] = {
    {TensorProto::FLOAT, get<Float32Type>},
    {TensorProto::FLOAT16, get<Float16Type>},
    {TensorProto::BFLOAT16, get<BFloat16Type>},
    {TensorProto::DOUBLE, get<Float64Type>},
    {TensorProto::FLOAT8E4M3FN, get<Float8E4M3FNType>},
    {TensorProto::FLOAT8E4M3FNUZ, get<Float8E4M3FNUZType>},
    {TensorProto::FLOAT8E5M2, get<Float8E5M2Type>},
    {TensorProto::FLOAT8E5M2FNUZ, get<Float8E5M2FNUZType>},
    {TensorProto::FLOAT8E8M0, get<Float8E8M0FNUType>},
    {TensorProto::FLOAT4E2M1, get<Float4E2M1FNType>},
    {TensorProto::COMPLEX64, getComplex<Float32Type>},
    {TensorProto::COMPLEX128, getComplex<Float64Type>},
};

Type onnxio::toElementType(MLIRContext *context, DataType type) {
  if (type == TensorProto::BOOL)
    return IntegerType::get(context, 1);
  if (isInteger(type))
    return IntegerType::get(context, getBits(type),
                            isSignedInteger(type) ? IntegerType::Signless
                                                  : IntegerType::Unsigned);
  for (auto [known, make] : nonIntegers)
    if (known == type)
      return make(context);
  return {};
}

Type onnxio::toType(MLIRContext *context, const Facts &facts) {
  Type element = toElementType(context, facts.type);
  if (!element)
    return UnknownType::get(context);
  if (!facts.shape)
    return UnrankedTensorType::get(element);
  return RankedTensorType::get(*facts.shape, element);
}

DataType onnxio::getDataType(Type type) {
  if (Grid grid = Grid::of(type))
    return getIntegerType(grid.getStorage().bits, grid.getStorage().isSigned);
  if (auto tensor = dyn_cast<TensorType>(type))
    for (DataType known = 1; known <= TensorProto::DataType_MAX; ++known)
      if (toElementType(type.getContext(), known) == tensor.getElementType())
        return known;
  return 0;
}

Facts onnxio::toFacts(Type type) {
  Facts facts{getDataType(type)};
  if (auto ranked = dyn_cast<RankedTensorType>(type))
    facts.shape = Shape(ranked.getShape());
  return facts;
}

Facts onnxio::toFacts(const ValueInfoProto &info) {
  const onnx::TypeProto::Tensor &tensor = info.type().tensor_type();
  if (!getBits(tensor.elem_type()))
    return {};
  Facts facts{tensor.elem_type()};
  if (!tensor.has_shape() || tensor.shape().dim_size() > maxRank)
    return facts;
  // Some exporters write -1 for an extent that is not known.
  facts.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension &dim : tensor.shape().dim())
    facts.shape->push_back(dim.has_dim_value() && dim.dim_value() >= 0 &&
                                   dim.dim_value() <= maxExtent
                               ? dim.dim_value()
                               : dynamic);
  return facts;
}

ValueInfoProto onnxio::toValueInfo(Type type) {
  ValueInfoProto info;
  Facts facts = toFacts(type);
  if (!facts.type)
    return info;
  onnx::TypeProto::Tensor &tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(facts.type);
  if (!facts.shape)
    return info;
  onnx::TensorShapeProto &shape = *tensor.mutable_shape();
  for (int64_t extent : *facts.shape) {
    onnx::TensorShapeProto::Dimension &dim = *shape.add_dim();
    if (extent != dynamic)
      dim.set_dim_value(extent);
  }
  return info;
}
