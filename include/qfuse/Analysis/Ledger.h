// The record of every edit and refusal, kept on the op that the passes run on.

#ifndef QFUSE_ANALYSIS_LEDGER_H
#define QFUSE_ANALYSIS_LEDGER_H

#include "mlir/IR/BuiltinOps.h"
#include "qfuse/Dialect/Ops.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

namespace qfuse {

/// The entries of the `qfuse.ledger` of `root`, oldest first, and then those of
/// the functions and modules inside it.
llvm::SmallVector<EditAttr> getEdits(mlir::Operation *root);

/// What an entry is about. `rule` and the id of `subject` make its id.
struct Site {
  llvm::StringRef rule;
  mlir::Value subject;
  /// The ops whose nodes the entry names. Remarks point at the first.
  llvm::SmallVector<mlir::Operation *, 4> ops;
};

/// Records the edits and refusals of one run of one pass. Each entry is also an
/// MLIR remark of the category `qfuse`. The destructor adds the entries to the
/// ledger of `root`.
class Ledger {
public:
  static constexpr llvm::StringLiteral keptReason =
      "kept as it was, on request";

  /// `exact` denies requantizing edits. `keep` denies edits by id or by rule.
  Ledger(mlir::Operation *root, llvm::StringRef pass, bool exact,
         llvm::ArrayRef<std::string> keep);
  Ledger(const Ledger &) = delete;
  ~Ledger();

  /// Asks whether an edit is allowed, and records the answer. The caller must
  /// make the edit if and only if this returns true.
  [[nodiscard]] bool propose(EditKind kind, const Site &site,
                             const llvm::Twine &reason);
  /// Records an edit that follows from another and so cannot be denied.
  void record(EditKind kind, const Site &site, const llvm::Twine &reason);
  void refuse(const Site &site, const llvm::Twine &reason) {
    record(EditKind::Refused, site, reason);
  }

private:
  std::string getSubject(const Site &site) const;

  mlir::Operation *root;
  mlir::StringAttr pass;
  bool exact;
  llvm::StringSet<> keep;
  /// The rules of which `keep` denied an edit when this pass last ran. Other
  /// edits may have changed that edit's id since then, so these rules fire no
  /// more.
  llvm::StringSet<> closedRules;
  /// What this pass refused when it last ran, and which of those refusals it
  /// has repeated. A refusal that is not repeated no longer holds, and leaves
  /// the ledger.
  llvm::DenseSet<EditAttr> oldRefusals, repeated;
  llvm::SetVector<EditAttr> added;
  /// How many entries each rule has made at each place that has no tensor's
  /// name.
  llvm::StringMap<unsigned> numUnnamed;
};

/// Names `op` for a message: by its node's name, or else by its kind.
std::string describe(mlir::Operation *op);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_LEDGER_H
