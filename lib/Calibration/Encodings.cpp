// AIMET keeps unsigned codes `u` that stand for `scale * (u + offset)`, until
// format 2, which has ONNX's types and zero points.

#include "qfuse/Calibration/Encodings.h"

#include "qfuse/Support/Files.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qfuse;
using numerics::Quantizer;
using numerics::Storage;

//===----------------------------------------------------------------------===//
// Reading AIMET's files
//===----------------------------------------------------------------------===//

namespace {
/// What all formats say of one tensor.
struct Entry {
  bool isFloat = false, isBlocked = false;
  int64_t bits = 0;
  /// Set by format 2, whose `zeros` are zero points instead of offsets.
  std::optional<bool> isSigned;
  bool isSymmetric = false;
  std::vector<double> scales, zeros;
};
} // namespace

/// Appends a number or a flat array of them, with NaN for anything else.
static void append(std::vector<double> &numbers, const json::Value *value) {
  if (!value)
    return;
  const json::Array *array = value->getAsArray();
  for (const json::Value &element :
       array ? ArrayRef(array->data(), array->size()) : ArrayRef(*value))
    numbers.push_back(element.getAsNumber().value_or(NAN));
}

static bool isWord(const json::Object &object, StringRef key, StringRef word) {
  return object.getString(key).value_or("").equals_insensitive(word);
}

static bool isTrue(const json::Object &object, StringRef key) {
  return object.getBoolean(key).value_or(isWord(object, key, "true"));
}

/// Adds a whole tensor from format 1 on, and one channel of it before.
static void addFields(const json::Object &object, Entry &entry) {
  if (std::optional<StringRef> type = object.getString("output_dtype")) {
    entry.isSigned = !type->consume_front_insensitive("u");
    entry.isFloat = type->contains_insensitive("float");
    if (type->consume_front_insensitive("int"))
      type->getAsInteger(10, entry.bits);
    entry.isBlocked = object.getInteger("block_size").value_or(0) > 0;
    append(entry.scales, object.get("y_scale"));
    append(entry.zeros, object.get("y_zero_point"));
    if (entry.zeros.empty())
      entry.zeros.resize(entry.scales.size());
    return;
  }
  entry.isFloat = isWord(object, "dtype", "float");
  entry.isBlocked = isWord(object, "enc_type", "per_block") ||
                    isWord(object, "enc_type", "lpbq");
  entry.bits =
      object.getInteger(object.get("bw") ? "bw" : "bitwidth").value_or(0);
  entry.isSymmetric =
      isTrue(object, "is_sym") || isTrue(object, "is_symmetric");
  append(entry.scales, object.get("scale"));
  append(entry.zeros, object.get("offset"));
  // Early files wrote the offset without its sign.
  if (object.getNumber("min").value_or(0) < 0 && !entry.zeros.empty())
    entry.zeros.back() = -std::abs(entry.zeros.back());
}

static Error addEntry(StringRef name, const Entry &entry,
                      Encodings &encodings) {
  auto fail = [&](const Twine &why) {
    return createStringError("the encoding of '" + name + "' " + why);
  };
  if (!entry.isFloat && entry.bits == 32)
    return Error::success();
  Encoding &encoding = encodings[name.str()] = {};
  if (entry.isFloat)
    return Error::success();
  if (entry.isBlocked)
    return fail("has scales per block, which qfuse does not write");
  if (!is_contained({4, 8, 16}, entry.bits))
    return fail("is not an integer type of 4, 8 or 16 bits");
  if (entry.scales.empty() || entry.scales.size() != entry.zeros.size())
    return fail("needs as many offsets as scales, and at least one");

  double half = 1 << (entry.bits - 1);
  // A strictly symmetric grid leaves out the lowest code.
  bool isCentred = !entry.isSigned && entry.isSymmetric &&
                   all_of(entry.zeros, [&](double offset) {
                     return offset == -half || offset == 1 - half;
                   });
  Storage storage{static_cast<unsigned>(entry.bits),
                  entry.isSigned.value_or(isCentred)};
  for (auto [scale, given] : zip_equal(entry.scales, entry.zeros)) {
    double zero = entry.isSigned ? given : isCentred ? 0 : -given;
    if (!(scale > 0) || !std::isnormal(static_cast<float>(scale)))
      return fail("has a scale that is not a positive number");
    if (zero != std::round(zero) || zero < storage.getMin() ||
        zero > storage.getMax())
      return fail("has an offset that does not put zero on its grid");
    encoding.channels.push_back(
        {storage, static_cast<float>(scale), static_cast<int64_t>(zero)});
  }
  return Error::success();
}

/// A list of named entries from format 1 on, and a map of lists before.
static Error addSection(const json::Value &section, Encodings &encodings) {
  if (const json::Object *map = section.getAsObject()) {
    for (const auto &[name, value] : *map) {
      Entry entry;
      if (const json::Array *channels = value.getAsArray())
        for (const json::Value &channel : *channels)
          if (const json::Object *object = channel.getAsObject())
            addFields(*object, entry);
      if (Error error = addEntry(name, entry, encodings))
        return error;
    }
    return Error::success();
  }
  if (!section.getAsArray())
    return createStringError("its encodings are neither a list nor a map");
  for (const json::Value &value : *section.getAsArray()) {
    const json::Object *object = value.getAsObject();
    if (!object || !object->getString("name"))
      return createStringError("one of its encodings has no name");
    Entry entry;
    addFields(*object, entry);
    if (Error error = addEntry(*object->getString("name"), entry, encodings))
      return error;
  }
  return Error::success();
}

Expected<Encodings> qfuse::readAimetEncodings(const json::Value &value) {
  const json::Object *file = value.getAsObject();
  SmallVector<const json::Value *> sections;
  for (StringRef key : {"activation_encodings", "param_encodings", "encodings"})
    if (file && file->get(key))
      sections.push_back(file->get(key));
  if (sections.empty())
    return createStringError("it holds neither statistics nor encodings");
  StringRef version = file->getString("version").value_or("0.4.0");
  if (!is_contained({"0", "1", "2"}, version.split('.').first))
    return createStringError("its encodings have version " + version +
                             ", but qfuse reads up to 2");
  Encodings encodings;
  for (const json::Value *section : sections)
    if (Error error = addSection(*section, encodings))
      return error;
  return encodings;
}

//===----------------------------------------------------------------------===//
// Writing AIMET's files
//===----------------------------------------------------------------------===//

static int64_t getOffset(const Quantizer &channel) {
  return channel.storage.getMin() - channel.zeroPoint;
}

static bool isSymmetric(const Encoding &encoding) {
  return all_of(encoding.channels, std::mem_fn(&Quantizer::isSymmetric));
}

static json::Value toFormat0(const Encoding &encoding) {
  const char *symmetry = isSymmetric(encoding) ? "True" : "False";
  json::Array channels;
  for (const Quantizer &channel : encoding.channels)
    channels.push_back(json::Object{{"bitwidth", channel.storage.bits},
                                    {"dtype", "int"},
                                    {"is_symmetric", symmetry},
                                    {"min", channel.getRange().low},
                                    {"max", channel.getRange().high},
                                    {"offset", getOffset(channel)},
                                    {"scale", channel.scale}});
  return channels;
}

template <typename Field>
static json::Value collect(const Encoding &encoding, Field field) {
  return json::Array(map_range(encoding.channels, field));
}

static json::Value toFormat1(StringRef name, const Encoding &encoding) {
  return json::Object{
      {"name", toText(name)},
      {"dtype", "INT"},
      {"bw", encoding.channels.front().storage.bits},
      {"enc_type", encoding.axis ? "PER_CHANNEL" : "PER_TENSOR"},
      {"is_sym", isSymmetric(encoding)},
      {"scale", collect(encoding, std::mem_fn(&Quantizer::scale))},
      {"offset", collect(encoding, getOffset)}};
}

static json::Value toFormat2(StringRef name, const Encoding &encoding) {
  const auto &[storage, scale, zeroPoint] = encoding.channels.front();
  json::Object entry{{"name", toText(name)},
                     {"output_dtype", (storage.isSigned ? "int" : "uint") +
                                          std::to_string(storage.bits)},
                     {"y_scale", scale},
                     {"y_zero_point", zeroPoint}};
  if (encoding.axis) {
    entry["axis"] = *encoding.axis;
    entry["y_scale"] = collect(encoding, std::mem_fn(&Quantizer::scale));
    entry["y_zero_point"] =
        collect(encoding, std::mem_fn(&Quantizer::zeroPoint));
  }
  return entry;
}

std::string qfuse::writeAimetEncodings(const Encodings &encodings,
                                       StringRef version) {
  json::Object file{{"version", version}};
  char format = version.front();
  auto getSection = [&](bool isParameter) -> json::Value & {
    return file[format == '2' ? "encodings"
                : isParameter ? "param_encodings"
                              : "activation_encodings"];
  };
  for (bool isParameter : {false, true})
    getSection(isParameter) =
        format == '0' ? json::Value(json::Object()) : json::Array();
  for (const auto &[name, encoding] : encodings) {
    json::Value &section = getSection(encoding.isParameter);
    if (format == '0')
      (*section.getAsObject())[toText(name)] = toFormat0(encoding);
    else
      section.getAsArray()->push_back(
          (format == '1' ? toFormat1 : toFormat2)(name, encoding));
  }
  return formatv("{0:2}\n", json::Value(std::move(file)));
}

//===----------------------------------------------------------------------===//
// TensorRT
//===----------------------------------------------------------------------===//

// After its header, each line is a name and the bits of a float32 scale.
Expected<Encodings> qfuse::readTensorRtCache(StringRef text) {
  Encodings encodings;
  bool hasHeader = false;
  for (auto [index, line] : enumerate(to_vector(split(text, '\n')))) {
    if (line.trim().empty() || !std::exchange(hasHeader, true))
      continue;
    auto [name, digits] = line.rsplit(':');
    uint32_t bits = 0;
    if (digits.trim().getAsInteger(16, bits) || (bits && bits < 1 << 28))
      return createStringError("line " + Twine(index + 1) +
                               " is not a name, a colon and eight hex digits");
    // TensorRT writes zero or infinity for a tensor that it has no range for.
    if (auto scale = bit_cast<float>(bits); scale > 0 && std::isnormal(scale))
      encodings[name.trim().str()].channels = {Quantizer{.scale = scale}};
  }
  return encodings;
}
