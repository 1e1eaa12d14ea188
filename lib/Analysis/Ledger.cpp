// The record of every edit and refusal.

#include "qfuse/Analysis/Ledger.h"

#include "mlir/IR/Remarks.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

SmallVector<EditAttr> qfuse::getEdits(ModuleOp module) {
  auto edits = module->getAttrOfType<ArrayAttr>(QFuseDialect::ledgerAttrName);
  return edits ? SmallVector<EditAttr>(edits.getAsRange<EditAttr>())
               : SmallVector<EditAttr>();
}

std::string qfuse::describe(Operation *op) {
  if (op->hasTrait<OpTrait::ReturnLike>())
    return "the model's output";
  SmallVector<StringAttr> names = getNodeNames(op->getLoc());
  if (!names.empty())
    return ("'" + names.front().getValue() + "'").str();
  return op->getName().getStringRef().str();
}

/// A value's id. IR that was written as text has a position instead.
static std::string getSubject(Value value) {
  if (StringAttr id = getId(value))
    return id.str();
  if (auto position = value.getLoc()->findInstanceOf<FileLineColLoc>())
    return llvm::formatv("{0}:{1}", position.getLine(), position.getColumn());
  return "";
}

Ledger::Ledger(ModuleOp module, StringRef pass, bool exact,
               ArrayRef<std::string> keep)
    : module(module), pass(StringAttr::get(module.getContext(), pass)),
      exact(exact) {
  this->keep.insert_range(keep);
  for (EditAttr edit : getEdits(module)) {
    if (edit.getKind() != EditKind::Refused || edit.getPass() != this->pass)
      continue;
    if (edit.getReason() == keptReason && this->keep.contains(edit.getId()))
      closedRules.insert(edit.getRule());
    else
      oldRefusals.insert(edit);
  }
}

Ledger::~Ledger() {
  SmallVector<Attribute> edits;
  for (EditAttr edit : getEdits(module))
    if (!oldRefusals.contains(edit) || repeated.contains(edit))
      edits.push_back(edit);
  llvm::append_range(edits, added);
  if (edits.empty())
    module->removeAttr(QFuseDialect::ledgerAttrName);
  else
    module->setAttr(QFuseDialect::ledgerAttrName,
                    ArrayAttr::get(module.getContext(), edits));
}

bool Ledger::propose(EditKind kind, const Site &site, const Twine &reason) {
  if (closedRules.contains(site.rule))
    return false;
  if (!keep.empty() &&
      (keep.contains(site.rule) ||
       keep.contains((site.rule + ":" + getSubject(site.subject)).str()))) {
    refuse(site, keptReason);
    return false;
  }
  if (exact && kind == EditKind::Requantizing) {
    refuse(site, "it would change values, and only exact edits are allowed");
    return false;
  }
  record(kind, site, reason);
  return true;
}

void Ledger::record(EditKind kind, const Site &site, const Twine &reason) {
  Builder builder(module);
  llvm::SmallSetVector<Attribute, 8> nodes;
  for (Operation *op : site.ops)
    nodes.insert_range(getNodeNames(op->getLoc()));
  auto edit = EditAttr::get(
      module.getContext(), kind, pass, builder.getStringAttr(site.rule),
      builder.getStringAttr(getSubject(site.subject)),
      builder.getArrayAttr(nodes.getArrayRef()), builder.getStringAttr(reason));
  if (oldRefusals.contains(edit)) {
    repeated.insert(edit);
    return;
  }
  if (!added.insert(edit) || !module.getContext()->getRemarkEngine())
    return;

  auto emit = kind == EditKind::Refused ? remark::missed : remark::passed;
  emit(site.ops.front()->getLoc(),
       remark::RemarkOpts::name(site.rule).category("qfuse"))
      << remark::metric("Id", edit.getId())
      << remark::metric("Kind", stringifyEditKind(kind))
      << remark::reason("{0}", edit.getReason().getValue());
}
