// Telling the kinds of range files apart.

#include "qfuse/Calibration/Calibration.h"

#include "qfuse/Support/Files.h"

using namespace llvm;
using namespace qfuse;

static Error add(Expected<Encodings> encodings, Calibration &calibration) {
  if (!encodings)
    return encodings.takeError();
  if (encodings->empty())
    return createStringError("it holds no range");
  encodings->merge(calibration.encodings);
  calibration.encodings = std::move(*encodings);
  return Error::success();
}

static Error addFile(StringRef path, Calibration &calibration) {
  Expected<std::string> text = readText(path);
  if (!text)
    return text.takeError();
  if (StringRef(*text).ltrim().starts_with_insensitive("TRT-"))
    return add(readTensorRtCache(*text), calibration);
  if (!StringRef(*text).ltrim().starts_with("{"))
    return createStringError("it is neither JSON nor a TensorRT calibration "
                             "cache, which starts with 'TRT-'");
  Expected<json::Value> value = parseJson(*text);
  if (!value)
    return value.takeError();
  if (value->getAsObject()->getString("format") != Statistics::formatName)
    return add(readAimetEncodings(*value), calibration);
  Expected<Statistics> statistics = Statistics::fromJson(*value);
  if (!statistics)
    return statistics.takeError();
  return calibration.statistics.merge(std::move(*statistics));
}

Expected<Calibration> Calibration::load(ArrayRef<std::string> paths,
                                        StringRef calibrator) {
  std::optional method = numerics::Calibrator::parse(calibrator);
  if (!method)
    return createStringError("there is no calibrator '" + calibrator +
                             "'; there are " + numerics::Calibrator::names);
  Calibration calibration{.calibrator = *method};
  for (const std::string &path : paths)
    if (Error error = addFile(path, calibration))
      return createFileError(path, std::move(error));
  return calibration;
}

const TensorStatistics *Calibration::findStatistics(StringRef id) const {
  auto found = statistics.tensors.find(id);
  return found == statistics.tensors.end() ? nullptr : &found->second;
}

const Encoding *Calibration::findEncoding(StringRef id) const {
  auto found = encodings.find(id);
  return found == encodings.end() ? nullptr : &found->second;
}
