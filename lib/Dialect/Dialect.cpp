// Registration of the dialect, its discardable attributes and its version.

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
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
} // namespace

void QFuseDialect::initialize() {
  registerAttributes();
  registerOps();
  addInterfaces<AsmInterface, BytecodeInterface>();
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
    if (isArrayOf<EditAttr>(value))
      return success();
    return op->emitError() << name << " must be an array of edits";
  }
  if (name == normAttrName)
    return isa<NormAttr>(value) ? success()
                                : op->emitError() << name << " must be a norm";
  if (name == layersAttrName) {
    auto counts = dyn_cast<DenseI64ArrayAttr>(value);
    if (counts && counts.size() == 2 && counts[0] >= 0 && counts[1] >= 0)
      return success();
    return op->emitError() << name << " must be two counts";
  }
  if (name == perTensorOnlyAttrName || name == keepsFloat32AttrName)
    return success();
  return op->emitError() << "unknown attribute " << name;
}
