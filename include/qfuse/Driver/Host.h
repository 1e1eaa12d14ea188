// What the driver borrows from the program that calls it.

#ifndef QFUSE_DRIVER_HOST_H
#define QFUSE_DRIVER_HOST_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace qfuse {

/// The user's samples and a runtime for ONNX files. Its functions may throw,
/// and they do for samples that do not fit the model.
class Host {
public:
  /// A model's output, row-major. It has no values unless it holds numbers.
  struct Array {
    llvm::ArrayRef<float> values;
    llvm::SmallVector<int64_t> shape;
  };
  /// Takes the outputs of all models for one batch, and its number of samples.
  /// Calls may come from any thread, one at a time.
  using Visitor = llvm::function_ref<void(llvm::ArrayRef<Array>, size_t)>;

  struct Model {
    std::string path;
    /// Whether the runtime rewrites it as it does by default. Otherwise each
    /// node computes what ONNX specifies.
    bool isOptimized = false;
  };
  /// The value of an input that the driver has added to a model.
  struct Feed {
    std::string name;
    Array array;
  };
  /// What to generate for an input, where there are no samples.
  struct InputRange {
    std::string name;
    /// Both ends are included.
    double low = 0, high = 0;
    /// Empty unless the user has fixed it.
    std::vector<int64_t> shape;
  };

  virtual ~Host() = default;

  virtual bool hasSamples() const = 0;
  /// Runs `model` on the samples, to calibrate. With `keepsSome` it keeps some
  /// to judge on, and leaves those out if there are enough. This is called at
  /// most once.
  virtual void runAll(const std::string &model, bool keepsSome,
                      Visitor visit) = 0;
  /// Takes the place of `runAll` for a model that has been cut into stages, and
  /// is called for each in turn, on the same samples. A stage has the model's
  /// inputs, and may have tensors that earlier stages carried. `carried` names
  /// those of them and of its own outputs that later stages need.
  virtual llvm::Error runStage(const std::string &model,
                               llvm::ArrayRef<std::string> carried,
                               bool keepsSome, Visitor visit) {
    return llvm::createStringError("the host cannot run a model in stages");
  }
  /// Frees the models that it keeps loaded.
  virtual void unload() {}
  /// Keeps samples to judge on, unless `runAll` has. `reference` is the same
  /// file. Returns their kind, as `Report::judgedOn` has it, or an error if the
  /// model cannot be fed.
  virtual llvm::Expected<std::string>
  keepSamples(const std::string &reference,
              llvm::ArrayRef<InputRange> inputs) = 0;
  /// Keeps some of the samples that calibrated too, after the others.
  virtual void keepMore() = 0;
  /// Runs `models` on at most `batches` of the kept ones. A path must name the
  /// same bytes in every call.
  virtual llvm::Error run(llvm::ArrayRef<Model> models, size_t batches,
                          Visitor visit) = 0;
  /// Runs `model`, unoptimized, on one kept batch and `feeds`. A visitor may
  /// call this.
  virtual llvm::Error runWith(const std::string &model, size_t batch,
                              llvm::ArrayRef<Feed> feeds, Visitor visit) = 0;
  /// The time that `result` takes on a kept batch over that of `given`, both
  /// optimized. Nothing if either does not run, or runs too briefly to be
  /// timed.
  virtual std::optional<double> compareTimes(const std::string &given,
                                             const std::string &result) = 0;
};

} // namespace qfuse

#endif // QFUSE_DRIVER_HOST_H
