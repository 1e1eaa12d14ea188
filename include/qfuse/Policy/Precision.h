// The formats of weights and activations that a user asks for, checked against
// a target. docs/low-precision.md describes them.

#ifndef QFUSE_POLICY_PRECISION_H
#define QFUSE_POLICY_PRECISION_H

#include "qfuse/Numerics/WeightRounding.h"
#include "qfuse/Policy/Target.h"
#include "llvm/Support/Error.h"

namespace qfuse {

struct Precision {
  enum class Activations : uint8_t { Float, Dynamic, Int8, Float8 };

  /// Takes the options' words, in which empty or 0 asks for the default. Fails
  /// if they contradict each other, or if `target` has no such kernel.
  static llvm::Expected<Precision> choose(llvm::StringRef weights,
                                          llvm::StringRef activations,
                                          int64_t blockSize,
                                          const Target &target);
  /// Whether those options ask for anything but 8-bit grids on both operands,
  /// which the recipes give.
  static bool isLow(llvm::StringRef weights, llvm::StringRef activations,
                    int64_t blockSize);

  /// Whether each layer's input gets a scale from calibration.
  bool needsRanges() const {
    return activations == Activations::Int8 ||
           activations == Activations::Float8;
  }
  /// Whether the file itself quantizes each input at run time. With blocks,
  /// that is left to the runtime's kernel.
  bool spellsDynamic() const {
    return activations == Activations::Dynamic && weights.blockSize == 0;
  }
  /// AWQ scales a layer's input, which would upset a scale for the whole of it.
  bool allowsAwq() const {
    return weights.kind != numerics::WeightFormat::Float8 && !needsRanges() &&
           !spellsDynamic();
  }

  numerics::WeightFormat weights;
  Activations activations = Activations::Int8;
};

/// Symmetric int8 per channel, whose products with uint8 cannot saturate on
/// `target`.
numerics::WeightFormat getUnsaturatedFormat(const Target &target);

/// Such as "int4 in blocks of 32".
std::string describe(const numerics::WeightFormat &format);

} // namespace qfuse

#endif // QFUSE_POLICY_PRECISION_H
