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

  /// Parses the user's options. An empty string or 0 selects the default. Fails
  /// if the options contradict each other, or if `target` has no kernel for
  /// them.
  static llvm::Expected<Precision> choose(llvm::StringRef weights,
                                          llvm::StringRef activations,
                                          int64_t blockSize,
                                          const Target &target);
  /// Whether the options ask for anything but int8 weights with int8
  /// activations. A recipe handles that one case.
  static bool isLow(llvm::StringRef weights, llvm::StringRef activations,
                    int64_t blockSize);

  /// Whether each layer's input gets a scale from calibration.
  bool needsRanges() const {
    return activations == Activations::Int8 ||
           activations == Activations::Float8;
  }
  /// Whether the file has nodes that quantize each input at run time. With
  /// blocks, the runtime's kernel does that by itself.
  bool spellsDynamic() const {
    return activations == Activations::Dynamic && weights.blockSize == 0;
  }
  /// Whether AWQ can be used. It rescales the channels of a layer's input,
  /// which would harm an input that is quantized with one scale.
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
