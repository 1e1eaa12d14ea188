// What the driver borrows from the program that calls it.

#ifndef QFUSE_DRIVER_HOST_H
#define QFUSE_DRIVER_HOST_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace qfuse {

/// The user's samples and a runtime for ONNX files. Its functions may throw.
class Host {
public:
  /// A model's output, row-major. It has no values unless it holds floats.
  struct Array {
    llvm::ArrayRef<float> values;
    llvm::SmallVector<int64_t> shape;
  };
  /// Takes the outputs of all models for one batch, and its number of samples.
  /// Calls may come from any thread, one at a time.
  using Visitor = llvm::function_ref<void(llvm::ArrayRef<Array>, size_t)>;

  virtual ~Host() = default;

  virtual bool hasSamples() const = 0;
  /// Runs `model` on all samples. This is called at most once, and `runFirst`
  /// will then ask for at most `kept` samples.
  virtual void runAll(const std::string &model, size_t kept, Visitor visit) = 0;
  /// Runs both models on the first `count` samples. The reference is always the
  /// same file, and is that of `runAll` if that was called.
  virtual void runFirst(const std::string &reference, const std::string &other,
                        size_t count, Visitor visit) = 0;

  /// Writes the model `from` at a later opset.
  virtual void convert(const std::string &from, const std::string &to,
                       int64_t opset) = 0;
};

} // namespace qfuse

#endif // QFUSE_DRIVER_HOST_H
