// What the driver borrows from the program that calls it.

#ifndef QFUSE_DRIVER_HOST_H
#define QFUSE_DRIVER_HOST_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace qfuse {

/// Holds the user's samples, and runs ONNX files on them. The methods may
/// throw, and do so for samples that do not fit the model.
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
    /// Whether the runtime applies its default optimizations. Otherwise each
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
    /// Empty unless the user has fixed the input's shape.
    std::vector<int64_t> shape;
  };

  virtual ~Host() = default;

  virtual bool hasSamples() const = 0;
  /// Runs `model` on the samples, to calibrate. With `keepsSome`, the host
  /// keeps some batches to judge results on. If there are enough batches, the
  /// kept ones do not calibrate. This is called at most once.
  virtual void runAll(const std::string &model, bool keepsSome,
                      Visitor visit) = 0;
  /// Replaces `runAll` for a model that has been cut into stages. It is called
  /// for each stage in turn, on the same samples. A stage takes the model's
  /// inputs, and may take tensors from earlier stages. `carried` names the
  /// tensors that later stages need, whether this stage or an earlier one made
  /// them.
  virtual llvm::Error runStage(const std::string &model,
                               llvm::ArrayRef<std::string> carried,
                               bool keepsSome, Visitor visit) {
    return llvm::createStringError("the host cannot run a model in stages");
  }
  /// Frees the models that the host keeps loaded.
  virtual void unload() {}
  /// Keeps samples to judge results on, unless `runAll` has done so.
  /// `reference` is the file that `runAll` would get. Returns the kind of the
  /// samples, in the words of `Report::judgedOn`. Fails if the model cannot be
  /// fed.
  virtual llvm::Expected<std::string>
  keepSamples(const std::string &reference,
              llvm::ArrayRef<InputRange> inputs) = 0;
  /// Adds some batches that calibrated to the end of the kept batches.
  virtual void keepMore() = 0;
  /// Runs `models` on the kept batches, but on at most `batches` of them. The
  /// file at a path must not change between calls.
  virtual llvm::Error run(llvm::ArrayRef<Model> models, size_t batches,
                          Visitor visit) = 0;
  /// Runs `model`, unoptimized, on one kept batch and `feeds`. A visitor may
  /// call this.
  virtual llvm::Error runWith(const std::string &model, size_t batch,
                              llvm::ArrayRef<Feed> feeds, Visitor visit) = 0;
  /// The time of `result` divided by the time of `given`, on a kept batch and
  /// with optimizations on. Nothing if either model fails, or runs too briefly
  /// to be timed.
  virtual std::optional<double> compareTimes(const std::string &given,
                                             const std::string &result) = 0;
};

} // namespace qfuse

#endif // QFUSE_DRIVER_HOST_H
