// The command that writes statistics.

#include "Job.h"
#include "qfuse/Driver/Driver.h"
#include "qfuse/Support/Files.h"

using namespace mlir;
using namespace qfuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

static Expected<uint64_t> writeMoments(StringRef input, StringRef output,
                                       Host &host,
                                       ArrayRef<std::string> shards) {
  // Every format has the same moments.
  Job job(input, {.quantize = true, .activations = "float"}, &host);
  if (!job.hasSamples() || !shards.empty())
    return createStringError("collecting moments needs --data, and takes no "
                             "--ranges; `quantize --moments` merges them");
  if (Error error = job.open())
    return error;
  if (Error error =
          writeWhole(output, [&](llvm::raw_fd_ostream &stream, StringRef) {
            return job.calibrate(&stream);
          }))
    return error;
  return job.calibration.statistics.samples;
}

Expected<uint64_t> qfuse::calibrateModel(StringRef input, StringRef output,
                                         Host &host,
                                         ArrayRef<std::string> shards) {
  if (output.ends_with_insensitive(".safetensors"))
    return writeMoments(input, output, host, shards);
  Job job(input, {.stats = llvm::to_vector(shards)}, &host);
  if (Error error = job.open())
    return error;
  if (!job.calibration.encodings.empty())
    return createStringError(
        "only statistics can be merged, and not encodings");
  if (!job.reference && shards.empty())
    return createStringError("calibrating needs --data or --ranges");
  if (Error error = job.reference ? job.collect() : Error::success())
    return error;
  if (Error error = writeText(output, job.calibration.statistics.toJson()))
    return error;
  return job.calibration.statistics.samples;
}
