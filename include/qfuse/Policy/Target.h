// What a runtime or back end can fuse, as data. docs/targets.md has the format.

#ifndef QFUSE_POLICY_TARGET_H
#define QFUSE_POLICY_TARGET_H

#include "mlir/IR/Operation.h"
#include "qfuse/Numerics/Quantizer.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringSet.h"

#include <map>

namespace qfuse {

using OpSet = llvm::DenseSet<mlir::OperationName>;

/// A chain of ops that runs as one kernel, written as a regular expression
/// without alternation. Matching walks a set of positions along the chain.
class FusionPattern {
public:
  struct Step {
    OpSet ops;
    bool optional = false;
    bool repeats = false;
  };
  /// Bit `i` is set if step `i` may come next. Zero is a failed match.
  using State = uint64_t;
  static constexpr size_t maxSteps = 63;

  explicit FusionPattern(llvm::SmallVector<Step> steps)
      : steps(std::move(steps)) {}

  State start() const { return skipOptional(1); }
  State advance(State state, mlir::OperationName op) const;
  bool accepts(State state) const { return state >> steps.size() & 1; }

private:
  State skipOptional(State state) const;

  llvm::SmallVector<Step> steps;
};

/// Whether `layer` is a convolution with one filter for each channel. ONNX
/// Runtime's kernel for such a layer widens each product by itself, and so
/// cannot saturate.
bool isDepthwise(mlir::Operation *layer);

struct Target {
  enum class BiasType { Any, Float, Int32 };
  /// Whose rules `explain` applies to a file. `Fused` uses the target's
  /// supergroups alone.
  enum class Predictor { Fused, OnnxRuntime, TensorRt, OnnxRuntimeArm };

  /// Reads a built-in target by name or a JSON file by path. Errors are
  /// reported at `location`.
  static mlir::FailureOr<Target> load(llvm::StringRef nameOrPath,
                                      mlir::Location location);

  /// Whether some supergroup holds ops of this kind.
  bool fuses(mlir::OperationName op) const { return fusedOps.contains(op); }
  /// Whether these ops, in this order, are one supergroup.
  bool fuses(llvm::ArrayRef<mlir::OperationName> chain) const;
  /// Whether `op` runs on integers only if its activations arrive quantized.
  bool wantsQuantizedInputs(mlir::Operation *op) const {
    return quantizedInputs.contains(op->getName());
  }
  /// Whether `op` also needs one quantizer as the only reader of its result.
  bool needsQuantizedOutput(mlir::Operation *op) const {
    return quantizedOutputs.contains(op->getName());
  }
  /// Whether `rule` is among the rewrites that the target asks for.
  bool allows(llvm::StringRef rule) const { return rewrites.contains(rule); }
  /// The largest magnitude of the int8 weights of `layer`.
  int getMaxWeightCode(mlir::Operation *layer) const;
  /// Whether the target has a kernel for weights of `type`, such as "int4", in
  /// blocks of `size`.
  bool fusesBlocks(llvm::StringRef type, int64_t size) const;
  bool isOnnxRuntime() const {
    return predictor == Predictor::OnnxRuntime ||
           predictor == Predictor::OnnxRuntimeArm;
  }

  std::string name;
  llvm::SmallVector<FusionPattern> supergroups;
  OpSet fusedOps;
  OpSet quantizedInputs, quantizedOutputs;
  /// How much precision a tensor may lose to share a scale with others.
  double maxLostBits = 0;
  /// Whether a config alone decides which tensors are quantized.
  bool obeysRecipe = false;
  /// Whether weights must be symmetric, whatever a config says.
  bool symmetricWeights = false;
  /// The largest magnitude of an int8 weight.
  int maxWeightCode = 128;
  /// The largest magnitude of the sum of two weights that the target multiplies
  /// at once.
  std::optional<int> maxPairSum;
  /// The type of the activations' codes. If it is unset, the file's types stay.
  std::optional<numerics::Storage> activationType;
  bool symmetricActivations = false;
  BiasType biasType = BiasType::Any;
  /// Whether a file may have ops such as MaxPool work on plain integers.
  bool integerMoves = true;
  /// The block sizes that have kernels, by the weights' type and with the
  /// default first. A type that is not listed may have any size.
  std::map<std::string, std::vector<int64_t>> blockSizes;
  /// Whether the target has ONNX Runtime's kernels that quantize an input at
  /// run time.
  bool dynamicKernels = false;
  llvm::StringSet<> rewrites;
  Predictor predictor = Predictor::Fused;
};

} // namespace qfuse

#endif // QFUSE_POLICY_TARGET_H
