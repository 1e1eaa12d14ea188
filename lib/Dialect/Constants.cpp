// Reading and making constant tensors.

#include "qfuse/Dialect/Constants.h"

#include "mlir/IR/TypeUtilities.h"

#include <bit>
#include <cstring>

using namespace mlir;
using namespace qfuse;

static_assert(std::endian::native == std::endian::little);

/// Longer chains of casts are not searched, which keeps each query O(1).
constexpr unsigned maxCasts = 4;

static Operation *getSource(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    if (auto group = dyn_cast_if_present<SupergroupOp>(
            argument.getOwner()->getParentOp()))
      value = group.getOperand(argument.getArgNumber());
  return value.getDefiningOp();
}

bool qfuse::isConstant(Value value) {
  Operation *op = getSource(value);
  for (unsigned casts = 0;
       casts < maxCasts && isa_and_present<QuantizeOp, DequantizeOp>(op);
       ++casts) {
    if (!cast<TensorType>(op->getResult(0).getType()).hasStaticShape())
      return false;
    op = getSource(op->getOperand(0));
  }
  return isa_and_present<ConstantOp>(op);
}

void qfuse::forEachRun(ArrayRef<int64_t> shape, std::optional<unsigned> axis,
                       function_ref<void(size_t, size_t, size_t)> visit) {
  size_t size = ShapedType::getNumElements(shape);
  if (!axis)
    return visit(0, size, 0);
  size_t run = ShapedType::getNumElements(shape.drop_front(*axis + 1));
  for (size_t begin = 0, index = 0; begin < size; begin += run) {
    visit(begin, begin + run, index);
    index = index + 1 == static_cast<size_t>(shape[*axis]) ? 0 : index + 1;
  }
}

template <typename Stored, typename Wanted = Stored>
static std::vector<Wanted> unpack(ConstantOp op) {
  SmallVector<char> scratch;
  ArrayRef<char> bytes = op.getBytes(scratch);
  std::vector<Wanted> values(bytes.size() / sizeof(Stored));
  for (size_t i = 0; i < values.size(); ++i) {
    Stored value;
    std::memcpy(&value, bytes.data() + i * sizeof(Stored), sizeof(Stored));
    values[i] = +value;
  }
  return values;
}

template <typename Stored, typename Given>
static ConstantOp pack(OpBuilder &builder, Location location, Type type,
                       ArrayRef<Given> values) {
  std::vector<Stored> stored(values.begin(), values.end());
  return ConstantOp::create(
      builder, location, cast<RankedTensorType>(type),
      ArrayRef(reinterpret_cast<const char *>(stored.data()),
               stored.size() * sizeof(Stored)));
}

/// Applies `convert(quantizer, element)` with the grid of `codes`.
template <typename To, typename From, typename Convert>
static std::vector<To> convertAll(Value codes, const std::vector<From> &from,
                                  Convert convert) {
  Grid grid = Grid::of(codes);
  std::vector<To> to(from.size());
  SmallVector<numerics::Quantizer> channels = grid.getChannels();
  forEachRun(cast<TensorType>(codes.getType()).getShape(), grid.getAxis(),
             [&](size_t begin, size_t end, size_t channel) {
               numerics::Quantizer quantizer = channels[channel];
               for (size_t i = begin; i < end; ++i)
                 to[i] = convert(quantizer, from[i]);
             });
  return to;
}

std::optional<std::vector<int32_t>> qfuse::readCodes(Value value) {
  Grid grid = Grid::of(value);
  if (!grid || !isConstant(value) || grid.getStorage().getMax() > INT32_MAX)
    return std::nullopt;
  Operation *op = getSource(value);
  if (auto quantize = dyn_cast<QuantizeOp>(op)) {
    std::optional<std::vector<float>> floats = readFloats(quantize.getInput());
    if (!floats)
      return std::nullopt;
    return convertAll<int32_t>(
        value, *floats,
        [](const auto &quantizer, float x) { return quantizer.quantize(x); });
  }

  auto constant = cast<ConstantOp>(op);
  auto [bits, isSigned] = grid.getStorage();
  std::vector<int32_t> codes = bits <= 8 ? unpack<uint8_t, int32_t>(constant)
                               : bits <= 16
                                   ? unpack<uint16_t, int32_t>(constant)
                                   : unpack<int32_t>(constant);
  for (int32_t &code : codes)
    code = isSigned ? llvm::SignExtend32(code, bits)
                    : code & llvm::maskTrailingOnes<uint32_t>(bits);
  return codes;
}

std::optional<std::vector<float>> qfuse::readFloats(Value value) {
  auto type = dyn_cast<FloatType>(getElementTypeOrSelf(value));
  if (!type || type.getWidth() > 32 || !isConstant(value))
    return std::nullopt;
  Operation *op = getSource(value);
  if (auto dequantize = dyn_cast<DequantizeOp>(op)) {
    std::optional<std::vector<int32_t>> codes =
        readCodes(dequantize.getInput());
    if (!codes)
      return std::nullopt;
    std::vector<float> floats = convertAll<float>(
        dequantize.getInput(), *codes, [](const auto &quantizer, int32_t code) {
          return quantizer.dequantize(code);
        });
    if (!type.isF32())
      for (float &element : floats)
        element = roundTo(type, element);
    return floats;
  }

  if (type.isF32())
    return unpack<float>(cast<ConstantOp>(op));
  std::vector<float> floats;
  for (uint16_t bits : unpack<uint16_t>(cast<ConstantOp>(op)))
    floats.push_back(
        APFloat(type.getFloatSemantics(), APInt(16, bits)).convertToFloat());
  return floats;
}

static APFloat convert(Type type, float value) {
  APFloat converted(value);
  bool losesInfo = false;
  converted.convert(cast<FloatType>(type).getFloatSemantics(),
                    APFloat::rmNearestTiesToEven, &losesInfo);
  return converted;
}

float qfuse::roundTo(Type type, float value) {
  return type.isF32() ? value : convert(type, value).convertToDouble();
}

ConstantOp qfuse::createConstant(OpBuilder &builder, Location location,
                                 Type type, ArrayRef<int32_t> codes) {
  unsigned bits = Grid::of(type).getStorage().bits;
  if (bits < 8) {
    // MLIR expects the unused bits of a byte to be clear.
    auto masked = llvm::map_to_vector(
        codes, [&](int32_t code) { return code & ((1 << bits) - 1); });
    return pack<uint8_t>(builder, location, type, ArrayRef(masked));
  }
  return bits == 8    ? pack<uint8_t>(builder, location, type, codes)
         : bits <= 16 ? pack<uint16_t>(builder, location, type, codes)
                      : pack<int32_t>(builder, location, type, codes);
}

ConstantOp qfuse::createConstant(OpBuilder &builder, Location location,
                                 Type type, ArrayRef<float> floats) {
  Type element = getElementTypeOrSelf(type);
  if (element.isF32())
    return pack<float>(builder, location, type, floats);
  if (element.isF64())
    return pack<double>(builder, location, type, floats);
  auto halves = llvm::map_to_vector(floats, [&](float value) -> uint16_t {
    return convert(element, value).bitcastToAPInt().getZExtValue();
  });
  return pack<uint16_t>(builder, location, type, ArrayRef(halves));
}

std::optional<std::vector<int64_t>> qfuse::readIntegers(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  auto type = constant
                  ? dyn_cast<IntegerType>(constant.getValue().getElementType())
                  : IntegerType();
  if (!type || type.getWidth() > 64)
    return std::nullopt;
  SmallVector<char> scratch;
  ArrayRef<char> bytes = constant.getBytes(scratch);
  size_t size = llvm::divideCeil(type.getWidth(), 8);
  std::vector<int64_t> integers(bytes.size() / size);
  for (auto [index, integer] : llvm::enumerate(integers)) {
    std::memcpy(&integer, &bytes[index * size], size);
    if (!type.isUnsigned())
      integer = llvm::SignExtend64(integer, type.getWidth());
  }
  return integers;
}

ConstantOp qfuse::createConstant(OpBuilder &builder, Location location,
                                 Type type, ArrayRef<int64_t> integers) {
  auto tensor = cast<RankedTensorType>(type);
  size_t size =
      llvm::divideCeil(getStorageType(tensor).getElementTypeBitWidth(), 8);
  std::vector<char> bytes(integers.size() * size);
  for (auto [index, integer] : llvm::enumerate(integers))
    std::memcpy(&bytes[index * size], &integer, size);
  return ConstantOp::create(builder, location, tensor, bytes);
}
