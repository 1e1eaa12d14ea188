// Reading and making constant tensors.

#include "qfuse/Dialect/Constants.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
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

bool qfuse::isElided(ElementsAttr elements) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(elements);
  return resource && !resource.getRawHandle().getBlob();
}

LogicalResult qfuse::checkNotElided(Operation *root) {
  return failure(root->walk([](ConstantOp op) -> WalkResult {
                       if (isElided(op.getValue()))
                         return op.emitError("the data of this constant was "
                                             "elided when the IR was printed");
                       return WalkResult::advance();
                     })
                     .wasInterrupted());
}

ArrayRef<char> qfuse::getBytes(ElementsAttr elements,
                               SmallVectorImpl<char> &scratch) {
  assert(!isElided(elements) && "an elided constant has no bytes");
  if (auto blob = dyn_cast<DenseResourceElementsAttr>(elements))
    return blob.getData();
  auto dense = cast<DenseElementsAttr>(elements);
  scratch.clear();
  if (dense.getElementType().isInteger(1))
    llvm::append_range(scratch, dense.getValues<bool>());
  else if (!dense.isSplat())
    return dense.getRawData();
  else
    for (int64_t i = 0; i < dense.getNumElements(); ++i)
      llvm::append_range(scratch, dense.getRawData());
  return scratch;
}

/// The elements that `op` defines, as their storage type; or null.
static ElementsAttr getElements(Operation *op) {
  if (auto own = dyn_cast_if_present<ConstantOp>(op))
    return isElided(own.getValue()) ? nullptr : own.getValue();
  if (auto cast = dyn_cast_if_present<quant::StorageCastOp>(op))
    op = Grid::of(cast.getType()) ? cast.getInput().getDefiningOp() : nullptr;
  ElementsAttr elements;
  if (!op || op->getNumResults() != 1 ||
      !isa<RankedTensorType>(op->getResult(0).getType()) ||
      !matchPattern(op, m_Constant(&elements)) ||
      !elements.getElementType().isIntOrFloat())
    return {};
  if (auto blob = dyn_cast<DenseResourceElementsAttr>(elements)) {
    // No verifier has compared the size of another dialect's blob.
    size_t size =
        llvm::divideCeil(blob.getType().getElementTypeBitWidth(), CHAR_BIT);
    return !isElided(blob) && blob.getData().size() == size * elements.size()
               ? elements
               : nullptr;
  }
  return isa<DenseElementsAttr>(elements) ? elements : nullptr;
}

ConstantOp qfuse::adoptConstant(OpBuilder &builder, Value value) {
  Operation *op = value.getDefiningOp();
  ElementsAttr elements = getElements(op);
  Type element = getElementTypeOrSelf(value);
  if (!elements || isa<ConstantOp>(op) ||
      !(Grid::of(value) ||
        isa<IntegerType, Float16Type, BFloat16Type, Float32Type, Float64Type>(
            element)))
    return {};
  auto type = cast<RankedTensorType>(value.getType());
  if (elements.getType() == getStorageType(type))
    return ConstantOp::create(builder, op->getLoc(), type, elements);
  SmallVector<char> scratch;
  return ConstantOp::create(builder, op->getLoc(), type,
                            getBytes(elements, scratch));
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
  return !!getElements(op);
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
static std::vector<Wanted> unpack(ElementsAttr elements) {
  SmallVector<char> scratch;
  ArrayRef<char> bytes = getBytes(elements, scratch);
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

  ElementsAttr constant = getElements(op);
  unsigned bits = grid.getStorage().bits;
  bool isSigned = grid.getStorage().isSigned;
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
  if (!type || !llvm::is_contained({16U, 32U}, type.getWidth()) ||
      !isConstant(value))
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
    return unpack<float>(getElements(op));
  std::vector<float> floats;
  for (uint16_t bits : unpack<uint16_t>(getElements(op)))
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
  ElementsAttr elements = getElements(value.getDefiningOp());
  auto type =
      elements ? dyn_cast<IntegerType>(elements.getElementType()) : nullptr;
  if (!type || type.getWidth() > 64)
    return std::nullopt;
  SmallVector<char> scratch;
  ArrayRef<char> bytes = getBytes(elements, scratch);
  Grid grid = Grid::of(value);
  bool isSigned = grid ? grid.getStorage().isSigned
                       : !type.isUnsigned() && type.getWidth() > 1;
  size_t size = llvm::divideCeil(type.getWidth(), 8);
  std::vector<int64_t> integers(bytes.size() / size);
  for (auto [index, integer] : llvm::enumerate(integers)) {
    std::memcpy(&integer, &bytes[index * size], size);
    if (isSigned)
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

std::optional<double> qfuse::readSplat(Value value) {
  ElementsAttr elements = getElements(value.getDefiningOp());
  if (!elements || elements.empty() || Grid::of(value))
    return std::nullopt;
  auto ifAlike = [](const auto &all) -> std::optional<double> {
    if (!all || !llvm::all_equal(*all))
      return std::nullopt;
    return all->front();
  };
  if (auto dense = dyn_cast<DenseElementsAttr>(elements)) {
    if (!dense.isSplat())
      return std::nullopt;
    if (isa<FloatType>(dense.getElementType()))
      return dense.getSplatValue<FloatAttr>().getValueAsDouble();
  }
  if (elements.getElementType().isF64())
    return ifAlike(std::optional(unpack<double>(elements)));
  return isa<FloatType>(elements.getElementType())
             ? ifAlike(readFloats(value))
             : ifAlike(readIntegers(value));
}
