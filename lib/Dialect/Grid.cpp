// Grids on top of upstream's uniform quantized types.

#include "qfuse/Dialect/Grid.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qfuse;
using numerics::Quantizer;
using quant::UniformQuantizedPerAxisType;
using quant::UniformQuantizedType;

Grid Grid::of(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (!isa<UniformQuantizedType, UniformQuantizedPerAxisType>(element))
    return {};
  return Grid(cast<quant::QuantizedType>(element));
}

template <typename Uniform, typename... Parameters>
static Uniform makeType(MLIRContext *context, numerics::Storage storage,
                        Parameters... parameters) {
  return Uniform::get(storage.isSigned ? quant::QuantizationFlags::Signed : 0,
                      IntegerType::get(context, storage.bits),
                      Float32Type::get(context), parameters...,
                      storage.getMin(), storage.getMax());
}

Grid Grid::perTensor(MLIRContext *context, Quantizer quantizer) {
  return Grid(makeType<UniformQuantizedType>(
      context, quantizer.storage, quantizer.scale, quantizer.zeroPoint));
}

Grid Grid::perAxis(MLIRContext *context, ArrayRef<Quantizer> channels,
                   unsigned axis) {
  SmallVector<double> scales;
  SmallVector<int64_t> zeroPoints;
  for (const Quantizer &channel : channels) {
    scales.push_back(channel.scale);
    zeroPoints.push_back(channel.zeroPoint);
  }
  return Grid(makeType<UniformQuantizedPerAxisType>(
      context, channels.front().storage, ArrayRef(scales), ArrayRef(zeroPoints),
      axis));
}

numerics::Storage Grid::getStorage() const {
  numerics::Storage storage{type.getStorageTypeIntegralWidth(),
                            type.isSigned()};
  storage.lowTrim = type.getStorageTypeMin() - storage.getTypeMin();
  storage.highTrim = storage.getTypeMax() - type.getStorageTypeMax();
  return storage;
}

std::optional<unsigned> Grid::getAxis() const {
  if (auto axial = dyn_cast<UniformQuantizedPerAxisType>(type))
    return axial.getQuantizedDimension();
  return std::nullopt;
}

size_t Grid::getNumChannels() const {
  auto axial = dyn_cast<UniformQuantizedPerAxisType>(type);
  return axial ? axial.getScales().size() : 1;
}

Quantizer Grid::getChannel(size_t index) const {
  if (auto axial = dyn_cast<UniformQuantizedPerAxisType>(type))
    return {getStorage(), static_cast<float>(axial.getScales()[index]),
            axial.getZeroPoints()[index]};
  auto uniform = cast<UniformQuantizedType>(type);
  return {getStorage(), static_cast<float>(uniform.getScale()),
          uniform.getZeroPoint()};
}

SmallVector<Quantizer> Grid::getChannels() const {
  SmallVector<Quantizer> channels;
  for (size_t index : llvm::seq(getNumChannels()))
    channels.push_back(getChannel(index));
  return channels;
}

bool Grid::hasOneCodeFor(float value) const {
  return llvm::all_equal(
      llvm::map_range(llvm::seq(getNumChannels()), [&](size_t index) {
        return getChannel(index).quantize(value);
      }));
}

TensorType Grid::shapedLike(Value tensor) const {
  return cast<TensorType>(tensor.getType()).cloneWith(std::nullopt, type);
}

TensorType qfuse::getStorageType(TensorType type) {
  Grid grid = Grid::of(type);
  if (type.getElementType().isInteger(1))
    return type.cloneWith(
        std::nullopt,
        IntegerType::get(type.getContext(), 8, IntegerType::Unsigned));
  if (!grid)
    return type;
  unsigned bits = grid.getStorage().bits;
  bool isSigned = grid.getStorage().isSigned;
  return type.cloneWith(std::nullopt,
                        IntegerType::get(type.getContext(), bits,
                                         isSigned ? IntegerType::Signless
                                                  : IntegerType::Unsigned));
}
