// The record of every edit and refusal.

#include "qfuse/Analysis/Ledger.h"

#include "mlir/IR/Remarks.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Policy/Rules.h"
#include "llvm/Support/Debug.h"

#include <mutex>

using namespace mlir;
using namespace qfuse;

#define DEBUG_TYPE "qfuse-ledger"

static SmallVector<EditAttr> getOwnEdits(Operation *op) {
  auto edits = op->getAttrOfType<ArrayAttr>(QFuseDialect::ledgerAttrName);
  return edits ? SmallVector<EditAttr>(edits.getAsRange<EditAttr>())
               : SmallVector<EditAttr>();
}

SmallVector<EditAttr> qfuse::getEdits(Operation *root) {
  SmallVector<EditAttr> edits;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    edits.append(getOwnEdits(op));
    return isa<FunctionOpInterface>(op) ? WalkResult::skip()
                                        : WalkResult::advance();
  });
  return edits;
}

std::string qfuse::describe(Operation *op) {
  if (op->hasTrait<OpTrait::ReturnLike>())
    return "the model's output";
  SmallVector<StringAttr> names = getNodeNames(op->getLoc());
  if (!names.empty())
    return ("'" + names.front().getValue() + "'").str();
  return op->getName().getStringRef().str();
}

/// Where a value without an id is: its position in the text, else its function.
static std::string getPlace(Value value) {
  if (auto position = value.getLoc()->findInstanceOf<FileLineColLoc>())
    return llvm::formatv("{0}:{1}", position.getLine(), position.getColumn());
  auto function =
      value.getParentRegion()->getParentOfType<FunctionOpInterface>();
  return function ? ("@" + function.getName()).str() : "@";
}

/// A value's id, else its place. Values at one place are numbered.
std::string Ledger::getSubject(const Site &site) const {
  if (StringAttr id = getId(site.subject))
    return id.str();
  std::string place = getPlace(site.subject);
  unsigned earlier = numUnnamed.lookup((site.rule + ":" + place).str());
  return earlier == 0 ? place : place + "." + std::to_string(earlier + 1);
}

Ledger::Ledger(Operation *root, StringRef pass, bool exact,
               ArrayRef<std::string> keep)
    : root(root), pass(StringAttr::get(root->getContext(), pass)),
      exact(exact) {
  this->keep.insert_range(keep);
  for (EditAttr edit : getOwnEdits(root)) {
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
  for (EditAttr edit : getOwnEdits(root))
    if (!oldRefusals.contains(edit) || repeated.contains(edit))
      edits.push_back(edit);
  llvm::append_range(edits, added);
  if (edits.empty())
    root->removeAttr(QFuseDialect::ledgerAttrName);
  else
    root->setAttr(QFuseDialect::ledgerAttrName,
                  ArrayAttr::get(root->getContext(), edits));
}

bool Ledger::propose(EditKind kind, const Site &site, const Twine &reason) {
  if (closedRules.contains(site.rule))
    return false;
  if (!keep.empty() &&
      (keep.contains(site.rule) ||
       keep.contains((site.rule + ":" + getSubject(site)).str()))) {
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
  assert(findRule(site.rule) && "every rule is in the table of Rules.cpp");
  Builder builder(root);
  llvm::SmallSetVector<Attribute, 8> nodes;
  for (Operation *op : site.ops)
    nodes.insert_range(getNodeNames(op->getLoc()));
  auto edit = EditAttr::get(
      root->getContext(), kind, pass, builder.getStringAttr(site.rule),
      builder.getStringAttr(getSubject(site)),
      builder.getArrayAttr(nodes.getArrayRef()), builder.getStringAttr(reason));
  if (!getId(site.subject))
    ++numUnnamed[(site.rule + ":" + getPlace(site.subject)).str()];
  LLVM_DEBUG(llvm::dbgs() << pass.getValue() << ": " << stringifyEditKind(kind)
                          << " " << edit.getId() << ": "
                          << edit.getReason().getValue() << "\n");
  if (oldRefusals.contains(edit)) {
    repeated.insert(edit);
    return;
  }
  if (!added.insert(edit) || !root->getContext()->getRemarkEngine())
    return;

  // The remark engine does not take entries from parallel passes.
  static std::mutex remarks;
  std::scoped_lock lock(remarks);
  auto emit = kind == EditKind::Refused ? remark::missed : remark::passed;
  emit(site.ops.front()->getLoc(),
       remark::RemarkOpts::name(site.rule).category("qfuse"))
      << remark::metric("Id", edit.getId())
      << remark::metric("Kind", stringifyEditKind(kind))
      << remark::reason("{0}", edit.getReason().getValue());
}
