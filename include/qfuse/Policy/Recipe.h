// Which tensors a user wants quantized, and how: an AIMET quantsim config.

#ifndef QFUSE_POLICY_RECIPE_H
#define QFUSE_POLICY_RECIPE_H

#include "qfuse/Numerics/Quantizer.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace qfuse {

/// The names of ops and parameters are kept in lower case.
struct Recipe {
  /// A setting. If it is unset, a more general section decides.
  using Flag = std::optional<bool>;

  struct ParameterRule {
    Flag isQuantized, isSymmetric;
  };
  struct OpRule {
    Flag isInputQuantized, isOutputQuantized, isSymmetric, isPerChannel;
    /// Whether `supported_kernels` lists a kernel for 8-bit integers.
    Flag hasKernel;
    /// Replaces each end of the output's range that is finite here.
    numerics::Range constraint;
    llvm::StringMap<ParameterRule> parameters;
  };
  /// The supergroups that are not chains.
  struct Patterns {
    bool layerNorm = false, rmsNorm = false, matMulAdd = false,
         maskedSoftmax = false;
  };

  /// An error names the file and the key.
  static llvm::Expected<Recipe> load(llvm::StringRef path);

  /// The section `defaults`. Its `parameters` hold the section `params`.
  OpRule defaults;
  ParameterRule defaultParameter;
  llvm::StringMap<OpRule> ops;
  std::vector<std::vector<std::string>> supergroups;
  Patterns patterns;
  Flag isStrictSymmetric, isUnsignedSymmetric;
  Flag isModelInputQuantized, isModelOutputQuantized;
};

} // namespace qfuse

#endif // QFUSE_POLICY_RECIPE_H
