// Collects a runtime's kernels and what is to blame for the slow ones.

#ifndef QFUSE_LIB_EXPLAIN_PREDICTION_H
#define QFUSE_LIB_EXPLAIN_PREDICTION_H

#include "Causes.h"
#include "qfuse/Explain/Predict.h"
#include "qfuse/Policy/Target.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace qfuse {

using Ops = llvm::SmallVector<mlir::Operation *, 4>;

/// Rough rates per microsecond. Only their ratios matter: they rank findings.
struct Machine {
  double floatProducts, integerProducts, bytes;
  /// The microseconds that any kernel takes.
  double launch;
};

class Prediction {
public:
  Prediction(mlir::Block &block, const Target &target)
      : block(block), target(target) {}

  /// Makes one kernel of `ops`. An op that is in no kernel runs by itself.
  void addKernel(llvm::ArrayRef<mlir::Operation *> ops, bool isInteger);
  /// Has `op` read the codes of its dequantized operands.
  void takeCodes(mlir::Operation *op) { takesCodes.insert(op); }
  bool isInKernel(mlir::Operation *op) const { return kernelOf.contains(op); }
  /// Whether some reader of `op` needs floats.
  bool runsAlone(DequantizeOp op) const;

  /// Adds one instance of `cause`, which makes the steps of `ops` slower than
  /// they need be. Null ops are skipped.
  void blame(const Cause &cause, llvm::ArrayRef<mlir::Operation *> ops);
  /// Warns of weights and activations with scales along the wrong axis.
  void checkAxes();

  /// No op may have been erased since it was given to this class, unless it was
  /// only blamed.
  Explanation finish(const Machine &machine, llvm::StringRef basis);

  mlir::Block &block;
  const Target &target;

  /// The launches of qfuse's own back end.
  struct Schedule {
    std::vector<double> estimates;
    llvm::DenseMap<mlir::Operation *, llvm::SmallVector<size_t, 1>> launchesOf;
  };
  /// If given, the schedule decides what each step costs, and which steps are
  /// free.
  std::optional<Schedule> schedule;
  /// Why the back end gave no schedule, if it was asked for one.
  std::string obstacle;

private:
  struct Kernel {
    Ops ops;
    bool isInteger;
  };
  struct Blame {
    size_t instances = 0;
    llvm::SetVector<mlir::StringAttr> nodes;
    llvm::SetVector<mlir::Location> places;
  };

  llvm::SmallVector<Kernel> kernels;
  llvm::DenseMap<mlir::Operation *, size_t> kernelOf;
  llvm::DenseSet<mlir::Operation *> takesCodes;
  llvm::MapVector<const Cause *, Blame> blames;
};

/// The ops that work on constants alone, and so on weights.
llvm::DenseSet<mlir::Operation *> findStaticOps(mlir::Block &block);

/// The ops from whose results some quantizer is computed.
llvm::DenseSet<mlir::Operation *> findOpsBeforeQuantizers(mlir::Block &block);

/// Adds the findings on blocks and FP8.
void checkFormats(Prediction &prediction);

/// Gives `prediction` its schedule or its obstacle.
void readSchedule(Prediction &prediction, Scheduler schedule);

/// Each of these functions may rewrite the block as its runtime would.
Explanation predictOnnxRuntime(Prediction &prediction);
mlir::FailureOr<Explanation> predictChains(Prediction &prediction,
                                           llvm::StringRef targetName);

} // namespace qfuse

#endif // QFUSE_LIB_EXPLAIN_PREDICTION_H
