// The opaque ops that a pass has added. They have no record of a node, only
// the dictionary of attributes that import gives every standard node.

#include "Exporter.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

static std::pair<StringRef, StringRef> splitDomain(OpaqueOp op) {
  return op.isCustom() ? op.getOpType().rsplit('.')
                       : std::pair(StringRef(), op.getOpType());
}

bool onnxio::isAddedNode(Operation *op) {
  return isa<OpaqueOp>(op) && !cast<OpaqueOp>(op).getNodeAttr() &&
         op->hasAttrOfType<DictionaryAttr>(onnxAttributesName);
}

void onnxio::importDomain(OpaqueOp op, ModelProto &model) {
  StringRef domain = splitDomain(op).first;
  if (domain.empty() ||
      llvm::any_of(model.opset_import(), [&](const auto &import) {
        return import.domain() == domain;
      }))
    return;
  onnx::OperatorSetIdProto &import = *model.add_opset_import();
  import.set_domain(domain.str());
  import.set_version(1);
}

/// Leaves out the positions that `listed` has. Fails if they do not fit.
static LogicalResult leaveOut(Attribute listed, Slots &slots) {
  auto positions = dyn_cast_if_present<DenseI64ArrayAttr>(listed);
  for (int64_t position :
       positions ? positions.asArrayRef() : ArrayRef<int64_t>()) {
    if (position < 0 || position > std::ssize(slots))
      return failure();
    slots.insert(slots.begin() + position, Slot::None);
  }
  return success();
}

static LogicalResult writeAttribute(NodeProto &node, NamedAttribute attribute) {
  auto add = [&](auto value) {
    addAttribute(node, attribute.getName().str().c_str(), value);
    return success();
  };
  return TypeSwitch<Attribute, LogicalResult>(attribute.getValue())
      .Case([&](IntegerAttr integer) {
        return add(integer.getValue().getSExtValue());
      })
      .Case([&](FloatAttr real) {
        return add(static_cast<float>(real.getValueAsDouble()));
      })
      .Case([&](StringAttr text) { return add(text.getValue()); })
      .Case([&](DenseI64ArrayAttr list) { return add(list.asArrayRef()); })
      .Default(failure());
}

NodeProto *onnxio::exportAddedNode(Exporter &exporter, OpaqueOp op,
                                   Slots inputs, Slots outputs) {
  // Nothing else tells a reader of the file these types.
  if (op.isCustom())
    for (auto [type, slot] : llvm::zip_equal(op.getResultTypes(), outputs))
      if (ValueInfoProto info = toValueInfo(type); info.has_type())
        exporter.writer.annotate(slot, std::move(info));
  NamedAttrList attributes(
      op->getAttrOfType<DictionaryAttr>(onnxAttributesName));
  if (failed(leaveOut(attributes.erase(absentInputsName), inputs)) ||
      failed(leaveOut(attributes.erase(absentOutputsName), outputs))) {
    emitNodeError(op) << "it leaves out inputs or outputs that it cannot have";
    return nullptr;
  }
  auto [domain, opType] = splitDomain(op);
  NodeProto &node = exporter.writer.addNode(opType, inputs, outputs);
  if (!domain.empty())
    node.set_domain(domain.str());
  for (NamedAttribute attribute : attributes)
    if (failed(writeAttribute(node, attribute))) {
      emitNodeError(op) << "its attribute " << attribute.getName()
                        << " is not a number, a string or a list of integers";
      return nullptr;
    }
  return &node;
}
