// Turns buffers into offsets and launch ops into launches.

#include "EngineWriter.h"

#include "Arena.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "qfuse/Conversion/GPU/Passes.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using runtime::Argument;

namespace {
class EngineWriter {
public:
  EngineWriter(ModuleOp module, runtime::Engine &engine)
      : module(module), host(*module.getOps<func::FuncOp>().begin()),
        symbols(module), engine(engine) {}

  LogicalResult write(EngineInfo &info);

private:
  /// Returns the peak of the live bytes.
  uint64_t placeBuffers(std::vector<WeightInfo> &weights);
  Argument locate(Value buffer);
  LogicalResult describe(ValueRange buffers, ArrayAttr attributes,
                         StringRef role, std::vector<runtime::Tensor> &tensors);

  ModuleOp module;
  func::FuncOp host;
  SymbolTable symbols;
  runtime::Engine &engine;
  DenseMap<Value, Argument> places;
};
} // namespace

static Value getWhole(Value buffer) {
  auto view = buffer.getDefiningOp<memref::ViewOp>();
  return view ? view.getSource() : buffer;
}

uint64_t EngineWriter::placeBuffers(std::vector<WeightInfo> &weights) {
  llvm::MapVector<Value, Lifetime> lifetimes;
  auto use = [&](Value buffer, unsigned moment) {
    Value whole = getWhole(buffer);
    if (places.contains(whole))
      return;
    uint64_t bytes = cast<MemRefType>(whole.getType()).getNumElements();
    lifetimes.try_emplace(whole, Lifetime{bytes, moment}).first->second.last =
        moment;
  };

  size_t total = 0;
  for (auto constant : host.getOps<memref::GetGlobalOp>())
    total +=
        llvm::alignTo(constant.getType().getNumElements(), bufferAlignment);
  engine.weights.reserve(total);
  for (auto constant : host.getOps<memref::GetGlobalOp>()) {
    auto global = symbols.lookup<memref::GlobalOp>(constant.getName());
    auto value = cast<DenseElementsAttr>(global.getInitialValueAttr());
    size_t offset = llvm::alignTo(engine.weights.size(), bufferAlignment);
    // A splat holds its one byte.
    engine.weights.resize(offset + value.size(), value.getRawData().front());
    llvm::copy(value.getRawData(), &engine.weights[offset]);
    weights.push_back(
        {offset, static_cast<uint64_t>(value.size()), !global.getConstant()});
    places[constant] = {Argument::Buffer::Weights, offset};
  }

  unsigned moment = 0;
  for (Value input : host.getArguments())
    use(input, moment);
  for (auto launch : host.getOps<gpu::LaunchFuncOp>()) {
    for (Value buffer : launch.getKernelOperands())
      use(buffer, moment);
    ++moment;
  }
  for (Value output : host.front().getTerminator()->getOperands())
    use(output, moment);

  auto planned = llvm::to_vector(lifetimes.values());
  engine.arenaBytes = planArena(planned);
  for (auto [buffer, lifetime] : llvm::zip_equal(lifetimes.keys(), planned))
    places[buffer] = {Argument::Buffer::Arena, lifetime.offset};
  // A part of a buffer cannot move without the rest.
  SmallVector<Value> tensors(host.getArguments());
  llvm::append_range(tensors, host.front().getTerminator()->getOperands());
  DenseMap<Value, unsigned> counts;
  for (Value tensor : tensors)
    ++counts[getWhole(tensor)];
  for (auto [index, tensor] : llvm::enumerate(tensors))
    if (counts.lookup(tensor) == 1 && lifetimes.contains(tensor))
      places[tensor].tensor = index + 1;
  return getPeakBytes(planned);
}

Argument EngineWriter::locate(Value buffer) {
  Argument place = places.at(getWhole(buffer));
  if (auto view = buffer.getDefiningOp<memref::ViewOp>())
    place.offset += *getConstantIntValue(view.getByteShift());
  return place;
}

static runtime::DType getDType(ShapedType tensor) {
  using enum runtime::DType;
  Type element = tensor.getElementType();
  if (isa<FloatType>(element))
    return element.isF32() ? F32 : F16;
  if (element.isInteger(1))
    return Bool;
  unsigned bits = kernel::getStorage(tensor).bits;
  bool isSigned = kernel::getStorage(tensor).isSigned;
  constexpr runtime::DType integers[][2] = {
      {U8, I8}, {U16, I16}, {U32, I32}, {U64, I64}};
  return integers[llvm::Log2_32(bits / 8)][isSigned];
}

LogicalResult EngineWriter::describe(ValueRange buffers, ArrayAttr attributes,
                                     StringRef role,
                                     std::vector<runtime::Tensor> &tensors) {
  llvm::StringSet<> names;
  for (auto [index, buffer] : llvm::enumerate(buffers)) {
    auto own = cast<DictionaryAttr>(attributes[index]);
    auto id = own.getAs<StringAttr>(QFuseDialect::idAttrName);
    std::string name =
        id && !id.empty() ? id.str() : role.str() + std::to_string(index);
    if (!names.insert(name).second)
      return emitError(host.getLoc(), "cannot compile the model: two ")
             << role << "s are named '" << name << "'";
    auto type = cast<ShapedType>(own.getAs<TypeAttr>(typeAttrName).getValue());
    tensors.push_back(
        {name, getDType(type), type.getShape().vec(), locate(buffer).offset});
  }
  return success();
}

static std::array<uint32_t, 3> getExtents(gpu::KernelDim3 size) {
  auto get = [](Value extent) -> uint32_t {
    return *getConstantIntValue(extent);
  };
  return {get(size.x), get(size.y), get(size.z)};
}

LogicalResult EngineWriter::write(EngineInfo &info) {
  info = {};
  info.liveBytes = placeBuffers(info.weights);
  if (failed(describe(host.getArguments(), host.getArgAttrsAttr(), "input",
                      engine.inputs)) ||
      failed(describe(host.front().getTerminator()->getOperands(),
                      host.getResAttrsAttr(), "output", engine.outputs)))
    return failure();

  DenseMap<StringAttr, uint32_t> modules;
  for (auto kernels : module.getOps<gpu::GPUModuleOp>())
    modules.try_emplace(kernels.getSymNameAttr(), modules.size());
  for (auto op : host.getOps<gpu::LaunchFuncOp>()) {
    runtime::Launch &launch = engine.launches.emplace_back();
    launch.module = modules.at(op.getKernelModuleName());
    launch.kernel = op.getKernelName().str();
    launch.label = llvm::join(
        llvm::map_to_vector(getNodeNames(op.getLoc()),
                            [](StringAttr name) { return name.getValue(); }),
        ", ");
    launch.grid = getExtents(op.getGridSizeOperandValues());
    launch.block = getExtents(op.getBlockSizeOperandValues());
    if (Value bytes = op.getDynamicSharedMemorySize())
      launch.dynamicSharedBytes = *getConstantIntValue(bytes);
    launch.startsEarly = op->hasAttr(startsEarlyAttrName);
    for (Value buffer : op.getKernelOperands())
      launch.arguments.push_back(locate(buffer));
    auto getText = [&](StringRef name) {
      auto text = op->getAttrOfType<StringAttr>(name);
      return text ? text.str() : "";
    };
    info.launches.push_back(
        {getText(familyAttrName), op->hasAttr(tensorCoresAttrName),
         getText(tileAttrName), getText(problemAttrName),
         op->getAttrOfType<IntegerAttr>(estimateAttrName).getInt()});
  }
  return success();
}

LogicalResult cuda::writePlan(ModuleOp module, runtime::Engine &engine,
                              EngineInfo &info) {
  return EngineWriter(module, engine).write(info);
}
