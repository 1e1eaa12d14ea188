// Reading and writing the many encodings of a TensorProto.

#include "Tensor.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

static_assert(std::endian::native == std::endian::little);

namespace {
enum class Kind { Other, Float, Signed, Unsigned };
struct Element {
  unsigned bits = 0;
  Kind kind = Kind::Other;
};
} // namespace

constexpr auto elements = [] {
  std::array<Element, TensorProto::DataType_ARRAYSIZE> table{};
  auto add = [&](Kind kind,
                 std::initializer_list<std::pair<DataType, unsigned>> types) {
    for (auto [type, bits] : types)
      table[type] = {bits, kind};
  };
  using T = TensorProto;
  // clang-format off
  add(Kind::Float, {{T::FLOAT16, 16}, {T::BFLOAT16, 16}, {T::FLOAT, 32},
                    {T::DOUBLE, 64}});
  add(Kind::Signed, {{T::INT2, 2}, {T::INT4, 4}, {T::INT8, 8}, {T::INT16, 16},
                     {T::INT32, 32}, {T::INT64, 64}});
  add(Kind::Unsigned, {{T::UINT2, 2}, {T::UINT4, 4}, {T::UINT8, 8},
                       {T::UINT16, 16}, {T::UINT32, 32}, {T::UINT64, 64}});
  add(Kind::Other, {{T::BOOL, 8}, {T::FLOAT4E2M1, 4}, {T::FLOAT8E4M3FN, 8},
                    {T::FLOAT8E4M3FNUZ, 8}, {T::FLOAT8E5M2, 8},
                    {T::FLOAT8E5M2FNUZ, 8}, {T::FLOAT8E8M0, 8},
                    {T::COMPLEX64, 64}, {T::COMPLEX128, 128}});
  // clang-format on
  return table;
}();

static Element describe(DataType type) {
  return type >= 0 && type < std::ssize(elements) ? elements[type] : Element();
}

unsigned onnxio::getBits(DataType type) { return describe(type).bits; }
bool onnxio::isFloat(DataType type) {
  return describe(type).kind == Kind::Float;
}
bool onnxio::isSignedInteger(DataType type) {
  return describe(type).kind == Kind::Signed;
}
bool onnxio::isUnsignedInteger(DataType type) {
  return describe(type).kind == Kind::Unsigned;
}

DataType onnxio::getIntegerType(unsigned bits, bool isSigned) {
  for (DataType type = 1; type <= TensorProto::DataType_MAX; ++type)
    if (getBits(type) == bits &&
        (isSigned ? isSignedInteger(type) : isUnsignedInteger(type)))
      return type;
  return 0;
}

int64_t onnxio::multiply(ArrayRef<int64_t> extents) {
  int64_t product = 1;
  for (int64_t extent : extents)
    if (extent < 0 || MulOverflow(product, extent, product))
      return dynamic;
  return product;
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

Tensor Tensor::zeros(DataType type, ArrayRef<int64_t> shape) {
  Tensor tensor{type, Shape(shape)};
  tensor.data = std::make_shared<std::string>(
      multiply(shape) * tensor.getElementBytes(), '\0');
  return tensor;
}

template <typename Value, typename Set>
static Tensor fill(Tensor tensor, ArrayRef<Value> values, Set set) {
  for (auto [index, value] : enumerate(values))
    (tensor.*set)(index, value);
  return tensor;
}

Tensor Tensor::ofIntegers(DataType type, ArrayRef<int64_t> shape,
                          ArrayRef<int64_t> values) {
  return fill(zeros(type, shape), values, &Tensor::setInteger);
}

Tensor Tensor::ofFloats(DataType type, ArrayRef<int64_t> shape,
                        ArrayRef<float> values) {
  return fill(zeros(type, shape), values, &Tensor::setFloat);
}

template <typename T>
static T load(const std::string &data, size_t index) {
  T value;
  std::memcpy(&value, &data[index * sizeof(T)], sizeof(T));
  return value;
}

template <typename T>
static void store(std::string &data, size_t index, T value) {
  std::memcpy(&data[index * sizeof(T)], &value, sizeof(T));
}

int64_t Tensor::getInteger(size_t index) const {
  uint64_t bits = 0;
  size_t bytes = getElementBytes();
  std::memcpy(&bits, &(*data)[index * bytes], bytes);
  return isSignedInteger(type) ? SignExtend64(bits, getBits(type)) : bits;
}

void Tensor::setInteger(size_t index, int64_t value) {
  uint64_t bits = value & maskTrailingOnes<uint64_t>(getBits(type));
  size_t bytes = getElementBytes();
  std::memcpy(&(*data)[index * bytes], &bits, bytes);
}

double Tensor::getFloat(size_t index) const {
  switch (type) {
  case TensorProto::FLOAT16:
    return load<_Float16>(*data, index);
  case TensorProto::BFLOAT16:
    return std::bit_cast<float>(uint32_t{load<uint16_t>(*data, index)} << 16);
  case TensorProto::FLOAT:
    return load<float>(*data, index);
  default:
    return load<double>(*data, index);
  }
}

static uint16_t toBFloat16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

void Tensor::setFloat(size_t index, double value) {
  switch (type) {
  case TensorProto::FLOAT16:
    return store<_Float16>(*data, index, value);
  case TensorProto::BFLOAT16:
    return store(*data, index, toBFloat16(value));
  case TensorProto::FLOAT:
    return store<float>(*data, index, value);
  default:
    return store(*data, index, value);
  }
}

//===----------------------------------------------------------------------===//
// Encodings
//===----------------------------------------------------------------------===//

Expected<uint64_t> onnxio::getRawSize(const TensorProto &proto) {
  // Leaves room to count bits, and strides even where one extent is zero.
  constexpr int64_t maxElements = int64_t{1} << 48;
  int64_t count = 1;
  for (int64_t extent : proto.dims()) {
    if (extent < 0)
      return refuse("it has the negative extent " + Twine(extent));
    if (MulOverflow(count, std::max<int64_t>(extent, 1), count) ||
        count > maxElements)
      return refuse("its shape is too large");
  }
  if (is_contained(proto.dims(), 0))
    return 0;
  return divideCeil(count * getBits(proto.data_type()), 8);
}

/// The low `bytes` bytes of each element of `field`.
template <typename Field>
static std::string narrow(const Field &field, size_t bytes) {
  std::string raw(field.size() * bytes, '\0');
  for (int i = 0; i < field.size(); ++i)
    std::memcpy(&raw[i * bytes], &field[i], bytes);
  return raw;
}

/// What `raw_data` would hold, given the field that is meant for the type.
static std::string readTypedField(const TensorProto &proto) {
  size_t bytes = divideCeil(getBits(proto.data_type()), 8);
  switch (proto.data_type()) {
  case TensorProto::FLOAT:
  case TensorProto::COMPLEX64:
    return narrow(proto.float_data(), sizeof(float));
  case TensorProto::DOUBLE:
  case TensorProto::COMPLEX128:
    return narrow(proto.double_data(), sizeof(double));
  case TensorProto::INT64:
    return narrow(proto.int64_data(), bytes);
  case TensorProto::UINT32:
  case TensorProto::UINT64:
    return narrow(proto.uint64_data(), bytes);
  default:
    return narrow(proto.int32_data(), bytes);
  }
}

Expected<Tensor> Tensor::take(TensorProto &proto) {
  Expected<uint64_t> size = getRawSize(proto);
  if (!size)
    return size.takeError();
  std::string raw = proto.raw_data().empty()
                        ? readTypedField(proto)
                        : std::move(*proto.mutable_raw_data());
  if (raw.size() != *size)
    return refuse("its shape needs " + Twine(*size) + " bytes, but it has " +
                  Twine(raw.size()));

  Shape shape(proto.dims().begin(), proto.dims().end());
  unsigned bits = getBits(proto.data_type());
  if (bits >= 8)
    return Tensor{proto.data_type(), shape,
                  std::make_shared<std::string>(std::move(raw))};
  Tensor tensor = zeros(proto.data_type(), shape);
  for (auto [i, byte] : enumerate(*tensor.data))
    byte = raw[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
  return tensor;
}

void Tensor::write(TensorProto &proto) const {
  writeTensor(type, shape, *data, proto);
}

void onnxio::writeTensor(DataType type, ArrayRef<int64_t> shape,
                         StringRef bytes, TensorProto &proto) {
  proto.set_data_type(type);
  proto.mutable_dims()->Assign(shape.begin(), shape.end());
  std::string &raw = *proto.mutable_raw_data();
  unsigned bits = getBits(type);
  if (bits >= 8) {
    raw = bytes;
    return;
  }
  raw.assign(divideCeil(bytes.size() * bits, 8), '\0');
  for (auto [i, byte] : enumerate(bytes))
    raw[i * bits / 8] |= (byte & ((1 << bits) - 1)) << (i * bits % 8);
}
