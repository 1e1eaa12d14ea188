// The command that writes a model.

#include "qfuse/Driver/Driver.h"

#include "Repair.h"
#include "Verification.h"
#include "qfuse/Support/Files.h"
#include "qfuse/Target/ONNX/Export.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace qfuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

Expected<Report> qfuse::optimizeModel(StringRef input, StringRef output,
                                      const OptimizeOptions &options) {
  if (!llvm::is_contained(aimetVersions, options.encodingsVersion))
    return createStringError("encodings can be written in the versions " +
                             llvm::join(ArrayRef(aimetVersions), ", "));
  Job job(input, options.pipeline, options.host);
  // Encodings describe the tensors as the input has them.
  job.pipeline.equalize &= options.encodings.empty();
  if (!options.encodings.empty() &&
      Precision::isLow(job.pipeline.weights, job.pipeline.activations,
                       job.pipeline.blockSize))
    return createStringError(
        "encodings can be written only for int8 weights and activations");
  if (Error error = job.prepare(options))
    return error;
  return repairVerified(
      job, options.maxError, [&](ModuleOp module, Report &report) -> Error {
        if (!options.encodings.empty())
          if (Error error =
                  writeText(options.encodings,
                            writeAimetEncodings(getEncodings(module),
                                                options.encodingsVersion)))
            return error;
        if (Error error = captureError(module.getContext(), [&] {
              return exportOnnxFile(module, output);
            }))
          return error;
        report.outputBytes =
            getFileSize(output) + getFileSize(output + ".data");
        return Error::success();
      });
}
