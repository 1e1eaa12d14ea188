// Merging statistics, and their file.

#include "qfuse/Calibration/Statistics.h"

#include "qfuse/Support/Files.h"
#include "llvm/ADT/APInt.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Base64.h"
#include "llvm/Support/LEB128.h"

using namespace llvm;
using namespace qfuse;
using numerics::ChannelSums;
using numerics::Histogram;
using numerics::Range;

Error Statistics::merge(Statistics other) {
  // A hash that one side lacks is taken to agree.
  if (model.size() < other.model.size())
    std::swap(model, other.model);
  if (!other.model.empty() && !(model + "+").starts_with(other.model + "+"))
    return createStringError("it was collected on another model");
  samples += other.samples;
  // Leaves in `other` those that both have.
  tensors.merge(other.tensors);
  for (auto &[id, theirs] : other.tensors) {
    TensorStatistics &ours = tensors.find(id)->second;
    ours.histogram.merge(std::move(theirs.histogram));
    // The channels of such a tensor are of no use, and are not written.
    if (ours.histogram.nonFinite)
      continue;
    if (ours.channelAxis != theirs.channelAxis ||
        ours.channels.entries.size() != theirs.channels.entries.size())
      return createStringError("its tensor '" + id + "' has other channels");
    ours.channels.merge(theirs.channels);
  }
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static std::string encode(ArrayRef<uint64_t> counts) {
  while (!counts.empty() && counts.back() == 0)
    counts = counts.drop_back();
  std::string bytes;
  raw_string_ostream os(bytes);
  for (uint64_t count : counts)
    encodeULEB128(count, os);
  return encodeBase64(bytes);
}

static std::string encode(ChannelSums::Fixed value) {
  APInt wide(
      128, {static_cast<uint64_t>(value), static_cast<uint64_t>(value >> 64)});
  return toString(wide, 10, /*Signed=*/true);
}

static void write(json::OStream &os, const TensorStatistics &tensor) {
  const auto &[histogram, channels, axis] = tensor;
  os.attribute("min", histogram.range.low);
  os.attribute("max", histogram.range.high);
  os.attribute("zeros", histogram.zeros);
  os.attribute("non_finite", histogram.nonFinite);
  os.attribute("positive", encode(histogram.positive));
  os.attribute("negative", encode(histogram.negative));
  if (channels.entries.empty() || histogram.nonFinite)
    return;
  os.attribute("channel_axis", axis);
  os.attribute("channel_count", channels.count);
  os.attributeArray("channels", [&, &entries = channels.entries] {
    for (const auto &[range, sum, squares] : entries)
      os.value({range.low, range.high, encode(sum), encode(squares)});
  });
}

std::string Statistics::toJson() const {
  std::string text;
  raw_string_ostream stream(text);
  json::OStream os(stream);
  os.object([&] {
    os.attribute("format", formatName);
    os.attribute("version", formatVersion);
    os.attribute("model", model);
    os.attribute("samples", samples);
    os.attributeObject("tensors", [&] {
      for (const auto &entry : tensors)
        os.attributeObject(toText(entry.first),
                           [&] { write(os, entry.second); });
    });
  });
  return text + "\n";
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static bool refuse(json::Path path, StringLiteral why) {
  path.report(why);
  return false;
}

static bool decode(StringRef text, std::vector<uint64_t> &counts, size_t used) {
  std::vector<char> bytes;
  if (errorToBool(decodeBase64(text, bytes)))
    return false;
  const auto *next = reinterpret_cast<const uint8_t *>(bytes.data());
  const uint8_t *end = next + bytes.size();
  const char *error = nullptr;
  for (size_t bin = 0; bin < used && next != end && !error; ++bin)
    counts[bin] = decodeULEB128AndInc(next, end, &error);
  return next == end && !error;
}

static bool decode(const json::Value &value, ChannelSums::Fixed &out) {
  StringRef text = value.getAsString().value_or("");
  bool isNegative = text.consume_front("-");
  APInt wide;
  if (text.size() > 40 || text.getAsInteger(10, wide))
    return false;
  wide = wide.zextOrTrunc(128);
  out = ChannelSums::Fixed{wide.getRawData()[1]} << 64 | wide.getRawData()[0];
  out = isNegative ? -out : out;
  return true;
}

static bool decode(const json::Value *low, const json::Value *high,
                   Range &range) {
  if (!low || !high || !low->getAsNumber() || !high->getAsNumber())
    return false;
  range = Range{static_cast<float>(*low->getAsNumber()),
                static_cast<float>(*high->getAsNumber())};
  bool isOrdered = range.low <= range.high;
  range = range.join({0, 0});
  return isOrdered && range.isFinite();
}

namespace qfuse::numerics {
static bool fromJSON(const json::Value &value, ChannelSums::Entry &out,
                     json::Path path) {
  const json::Array *row = value.getAsArray();
  return (row && row->size() == 4 &&
          decode(&(*row)[0], &(*row)[1], out.range) &&
          decode((*row)[2], out.sum) && decode((*row)[3], out.squares)) ||
         refuse(path, "expected a minimum, a maximum and two sums");
}
} // namespace qfuse::numerics

static bool read(const json::Value &value, TensorStatistics &out,
                 json::Path path) {
  json::ObjectMapper object(value, path);
  Histogram &histogram = out.histogram;
  std::string positive, negative;
  if (!object || !object.mapOptional("zeros", histogram.zeros) ||
      !object.mapOptional("non_finite", histogram.nonFinite) ||
      !object.mapOptional("positive", positive) ||
      !object.mapOptional("negative", negative) ||
      !object.mapOptional("channel_axis", out.channelAxis) ||
      !object.mapOptional("channel_count", out.channels.count) ||
      !object.mapOptional("channels", out.channels.entries))
    return false;
  const json::Object &fields = *value.getAsObject();
  if (!decode(fields.get("min"), fields.get("max"), histogram.range))
    return refuse(path, "expected a finite min and max, in that order");
  auto getUsed = [&](float extreme) {
    return static_cast<size_t>(std::abs(extreme) / histogram.getWidth()) + 1;
  };
  return (decode(positive, histogram.positive, getUsed(histogram.range.high)) &&
          decode(negative, histogram.negative, getUsed(histogram.range.low))) ||
         refuse(path, "damaged counts");
}

Expected<Statistics> Statistics::fromJson(const json::Value &value) {
  json::Path::Root root("statistics");
  json::ObjectMapper object(value, root);
  Statistics statistics;
  int version = 0;
  if (!object || !object.map("version", version))
    return root.getError();
  if (version != formatVersion)
    return createStringError("its format has version " + Twine(version) +
                             ", but this qfuse reads " + Twine(formatVersion));
  if (!object.mapOptional("model", statistics.model) ||
      !object.mapOptional("samples", statistics.samples))
    return root.getError();
  const json::Object *tensors = value.getAsObject()->getObject("tensors");
  if (!tensors)
    return createStringError("it has no object named 'tensors'");
  for (const auto &[id, tensor] : *tensors)
    if (!read(tensor, statistics.tensors[id.str()], json::Path(root).field(id)))
      return root.getError();
  return statistics;
}
