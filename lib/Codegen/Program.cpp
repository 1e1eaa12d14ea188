// Buffers, kernel functions and launches as ops of upstream dialects.

#include "Program.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "qfuse/Conversion/GPU/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

static MemRefType getBufferType(Builder &builder, int64_t bytes) {
  return MemRefType::get(bytes, builder.getI8Type());
}

static int64_t getDenseBytes(Type tensor) {
  return View::layOut(tensor, std::nullopt).getSpanBytes();
}

func::FuncOp Program::createHost(func::FuncOp model) {
  OpBuilder builder(model);
  auto toBuffers = [&](TypeRange tensors) {
    return llvm::map_to_vector(tensors, [&](Type tensor) -> Type {
      return getBufferType(builder, getDenseBytes(tensor));
    });
  };
  func::FuncOp host = builder.cloneWithoutRegions(model);
  host.setFunctionType(builder.getFunctionType(
      toBuffers(model.getArgumentTypes()), toBuffers(model.getResultTypes())));
  for (auto [i, type] : llvm::enumerate(model.getArgumentTypes()))
    host.setArgAttr(i, typeAttrName, TypeAttr::get(type));
  for (auto [i, type] : llvm::enumerate(model.getResultTypes()))
    host.setResultAttr(i, typeAttrName, TypeAttr::get(type));
  host->getParentOp()->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                               builder.getUnitAttr());
  host.addEntryBlock();
  return host;
}

Program::Program(func::FuncOp host)
    : host(host), symbols(host.getLoc(), host),
      builder(host.getLoc(), host.getContext()),
      numConstants(
          llvm::range_size(host->getBlock()->getOps<memref::GlobalOp>())) {
  builder.setInsertionPoint(&host.front(),
                            host.front().without_terminator().end());
}

Value Program::getIndex(int64_t value) {
  Value &index = indices[value];
  if (!index)
    index = arith::ConstantIndexOp::create(builder, value);
  return index;
}

View Program::allocate(Type tensor, std::optional<unsigned> packed) {
  View view = View::layOut(tensor, packed);
  view.buffer = memref::AllocOp::create(
      builder, getBufferType(builder, view.getSpanBytes()));
  return view;
}

View Program::allocateBytes(int64_t bytes) {
  return allocate(getBufferType(builder, bytes), std::nullopt);
}

View Program::addBytes(ArrayRef<char> bytes, bool isState) {
  MemRefType type = getBufferType(builder, bytes.size());
  auto value = DenseElementsAttr::getFromRawBuffer(
      RankedTensorType::get(type.getShape(), type.getElementType()), bytes);
  if (Value known = constants.lookup(value); known && !isState)
    return View::get(known);
  std::string name = "qkernel.constant" + std::to_string(numConstants++);
  memref::GlobalOp::create(symbols, name, symbols.getStringAttr("private"),
                           type, value, /*constant=*/!isState, IntegerAttr());
  Value buffer = memref::GetGlobalOp::create(builder, type, name);
  if (!isState)
    constants[value] = buffer;
  return View::get(buffer);
}

View Program::addConstant(ConstantOp constant, std::optional<unsigned> packed) {
  View view = View::layOut(constant.getType(), packed);
  SmallVector<char> scratch;
  ArrayRef<char> dense = constant.getBytes(scratch);
  std::vector<char> bytes(view.getSpanBytes());
  int64_t size = view.getElementBytes();
  for (int64_t index : llvm::seq(llvm::product_of(view.shape))) {
    int64_t offset = 0, rest = index;
    for (unsigned axis : llvm::reverse(llvm::seq(view.getRank()))) {
      offset += rest % view.shape[axis] * view.strides[axis];
      rest /= view.shape[axis];
    }
    std::copy_n(&dense[index * size], size, &bytes[offset * size]);
  }
  view.buffer = addBytes(bytes).buffer;
  return view;
}

Value Program::getBytes(const View &view, int64_t bytes) {
  MemRefType type = getBufferType(builder, bytes);
  if (view.buffer.getType() == type)
    return view.buffer;
  Value offset = getIndex(view.offset * view.getElementBytes());
  return memref::ViewOp::create(builder, type, view.buffer, offset,
                                ValueRange());
}

/// Equal for two functions exactly if they differ only in names and locations.
static std::string fingerprint(LLVM::LLVMFuncOp function) {
  llvm::BLAKE3 hash;
  auto add = [&](auto word) {
    hash.update(std::bit_cast<std::array<uint8_t, sizeof word>>(word));
  };
  DenseMap<Value, size_t> numbers;
  auto define = [&](ValueRange values) {
    add(values.size());
    for (Value value : values) {
      add(value.getType().getAsOpaquePointer());
      numbers.try_emplace(value, numbers.size());
    }
  };
  for (NamedAttribute attribute : function->getDiscardableAttrs())
    add(attribute.getValue().getAsOpaquePointer());
  function->walk<WalkOrder::PreOrder>([&](Operation *op) {
    add(op->getName().getAsOpaquePointer());
    add(op == function ? nullptr
                       : op->getAttrDictionary().getAsOpaquePointer());
    add(op->getNumOperands());
    for (Value operand : op->getOperands())
      add(numbers.at(operand));
    define(op->getResults());
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        add(block.getOperations().size());
        define(block.getArguments());
      }
  });
  return llvm::toHex(hash.final());
}

SymbolRefAttr Program::addKernel(Emitter &emitter, const LaunchKind &kind) {
  std::string name = kind.family + "_" +
                     (kind.tile.empty() ? "" : kind.tile + "_") +
                     std::to_string(kernels.size());
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  auto module = gpu::GPUModuleOp::create(symbols, name);
  auto inside =
      ImplicitLocOpBuilder::atBlockEnd(emitter.getLoc(), module.getBody());
  // An external array of no size stands for dynamic shared memory.
  if (emitter.sharedBytes > 0)
    LLVM::GlobalOp::create(
        inside, LLVM::LLVMArrayType::get(inside.getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, Emitter::sharedName,
        Attribute(), /*alignment=*/128,
        static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));

  LLVM::ReturnOp::create(emitter, ValueRange());
  auto function = LLVM::LLVMFuncOp::create(
      inside, name,
      LLVM::LLVMFunctionType::get(
          LLVM::LLVMVoidType::get(inside.getContext()),
          llvm::to_vector(emitter.body.getArgumentTypes())));
  function.getBody().takeBody(emitter.body);
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                    inside.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    inside.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                    inside.getDenseI32ArrayAttr(
                        {static_cast<int32_t>(emitter.threads), 1, 1}));
  if (emitter.residentBlocks > 0)
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                      inside.getI32IntegerAttr(emitter.residentBlocks));
  function->setAttr(familyAttrName, inside.getStringAttr(kind.family));
  IRRewriter rewriter(inside.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);

  auto [entry, isNew] =
      kernels.try_emplace(fingerprint(function), function.getSymNameAttr());
  if (!isNew)
    module.erase();
  else if (onKernel)
    onKernel(module);
  return SymbolRefAttr::get(entry->second,
                            FlatSymbolRefAttr::get(entry->second));
}

void Program::launch(Emitter &emitter, int64_t blocks, const LaunchKind &kind,
                     Location location) {
  Values arguments;
  for (const View &view : emitter.parameters)
    arguments.push_back(getBytes(view, view.getSpanBytes()));
  Value one = getIndex(1);
  gpu::KernelDim3 grid{getIndex(blocks), one, one};
  gpu::KernelDim3 block{getIndex(emitter.threads), one, one};
  Value shared =
      emitter.sharedBytes == 0
          ? Value()
          : arith::ConstantIntOp::create(builder, emitter.sharedBytes, 32);
  auto launch =
      gpu::LaunchFuncOp::create(builder, location, addKernel(emitter, kind),
                                grid, block, shared, arguments, Value());
  launch->setAttr(familyAttrName, builder.getStringAttr(kind.family));
  launch->setAttr(estimateAttrName, builder.getI64IntegerAttr(kind.estimate));
  if (kind.onTensorCores)
    launch->setAttr(tensorCoresAttrName, builder.getUnitAttr());
  if (emitter.startsEarly)
    launch->setAttr(startsEarlyAttrName, builder.getUnitAttr());
  if (!kind.tile.empty()) {
    launch->setAttr(tileAttrName, builder.getStringAttr(kind.tile));
    launch->setAttr(problemAttrName, builder.getStringAttr(kind.problem));
  }
}

void Program::addResult(Type tensor, const Twine &name) {
  std::ignore = host.insertResult(
      host.getNumResults(), getBufferType(builder, getDenseBytes(tensor)),
      builder.getDictionaryAttr(
          {{typeAttrName, TypeAttr::get(tensor)},
           {QFuseDialect::idAttrName, builder.getStringAttr(name)}}));
}

void Program::finish(ArrayRef<View> outputs) {
  Values results;
  for (auto [view, type] : llvm::zip_equal(outputs, host.getResultTypes()))
    results.push_back(getBytes(view, cast<MemRefType>(type).getNumElements()));
  func::ReturnOp::create(builder, results);
}
