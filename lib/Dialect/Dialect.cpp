// Registration of the dialect, its discardable attributes and its version.

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Transforms/InliningUtils.h"
#include "qfuse/Dialect/Ops.h"

using namespace mlir;
using namespace qfuse;

#include "qfuse/Dialect/Dialect.cpp.inc"

namespace {
/// Prints ledger entries one to a line, above the module.
struct AsmInterface final : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    if (!isa<EditAttr>(attribute))
      return AliasResult::NoAlias;
    os << "edit";
    return AliasResult::FinalAlias;
  }
};

/// Stamps bytecode with the version of the dialect that wrote it.
struct BytecodeInterface final : BytecodeDialectInterface {
  explicit BytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  static constexpr uint64_t currentVersion = 1;

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(currentVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const override {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version <= currentVersion)
      return std::make_unique<DialectVersion>();
    reader.emitError("this file has version ")
        << version << " of the qfuse dialect; a newer qfuse wrote it";
    return nullptr;
  }
};

/// Any op may be inlined. A supergroup is only ever moved whole.
struct Inlining final : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool,
                       IRMapping &) const override {
    return true;
  }
  bool shouldAnalyzeRecursively(Operation *) const override { return false; }
};
} // namespace

void QFuseDialect::initialize() {
  registerAttributes();
  registerOps();
  addInterfaces<AsmInterface, BytecodeInterface, Inlining>();
}

Operation *QFuseDialect::materializeConstant(OpBuilder &builder,
                                             Attribute value, Type type,
                                             Location location) {
  auto stored = dyn_cast<StoredAttr>(value);
  auto elements = stored ? stored.getIntegers() : dyn_cast<ElementsAttr>(value);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!elements || !tensor || elements.getType() != getStorageType(tensor))
    return nullptr;
  return ConstantOp::create(builder, location, type, elements);
}

template <typename Element>
static bool isArrayOf(Attribute attribute) {
  auto array = dyn_cast<ArrayAttr>(attribute);
  return array && llvm::all_of(array, llvm::IsaPred<Element>);
}

LogicalResult QFuseDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (name == idAttrName) {
    size_t count = isArrayOf<StringAttr>(value) ? cast<ArrayAttr>(value).size()
                                                : isa<StringAttr>(value);
    if (count == op->getNumResults())
      return success();
    return op->emitError() << name << " must hold one string per result";
  }
  if (name == ledgerAttrName) {
    if (isArrayOf<EditAttr>(value) && op->getNumRegions() > 0)
      return success();
    return op->emitError()
           << name << " must be an array of edits, on a module or a function";
  }
  if (name == normAttrName) {
    auto norm = dyn_cast<NormAttr>(value);
    auto type = isa<OpaqueOp>(op) && op->getNumOperands() > 0
                    ? dyn_cast<RankedTensorType>(op->getOperand(0).getType())
                    : nullptr;
    if (norm && type && norm.getFirst() <= norm.getLast() &&
        norm.getLast() < type.getRank())
      return success();
    return op->emitError()
           << name << " must be a norm over axes of an opaque op's input";
  }
  if (name == layersAttrName) {
    auto counts = dyn_cast<DenseI64ArrayAttr>(value);
    if (counts && counts.size() == 2 && counts[0] >= 0 && counts[1] >= 0)
      return success();
    return op->emitError() << name << " must be two counts";
  }
  if (name == perTensorOnlyAttrName || name == keepsFloat32AttrName)
    return isa<UnitAttr>(value) ? success()
                                : op->emitError() << name << " takes no value";
  return op->emitError() << "unknown attribute " << name;
}

static LogicalResult verifyId(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() != QFuseDialect::idAttrName)
    return op->emitError() << "unknown attribute "
                           << attribute.getName().getValue();
  if (!isa<StringAttr>(attribute.getValue()))
    return op->emitError() << QFuseDialect::idAttrName << " must be a string";
  return success();
}

LogicalResult QFuseDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                     unsigned,
                                                     NamedAttribute attribute) {
  return verifyId(op, attribute);
}

LogicalResult
QFuseDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                          NamedAttribute attribute) {
  return verifyId(op, attribute);
}
