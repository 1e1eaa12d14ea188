// A safetensors file with one vector of floats for each tensor of the model.

#include "qfuse/Calibration/MomentsFile.h"

#include "qfuse/Support/Files.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;
using namespace qfuse;
using numerics::InputMoments;

constexpr StringLiteral formatName = "qfuse-moments", version = "1",
                        metadataKey = "__metadata__";

/// The number of rows, the magnitudes, and the lower triangle.
static uint64_t countFloats(uint64_t depth) {
  return 1 + depth + depth * (depth + 1) / 2;
}

void MomentsFile::writeHeader(raw_ostream &output, StringRef model,
                              ArrayRef<Entry> entries) {
  json::Object header{{metadataKey, json::Object{{"format", formatName},
                                                 {"version", version},
                                                 {"model", model}}}};
  uint64_t offset = 0;
  for (const auto &[id, depth] : entries) {
    uint64_t begin = std::exchange(offset, offset + 4 * countFloats(depth));
    header[toText(id)] =
        json::Object{{"dtype", "F32"},
                     {"shape", json::Array{countFloats(depth)}},
                     {"data_offsets", {begin, offset}}};
  }
  std::string text;
  raw_string_ostream(text) << json::Value(std::move(header));
  text.resize(alignTo(text.size(), 8), ' ');
  support::endian::write<uint64_t>(output, text.size(), endianness::little);
  output << text;
}

void MomentsFile::write(raw_ostream &output, const InputMoments &moments) {
  support::endian::Writer writer(output, endianness::little);
  writer.write<float>(moments.rows);
  writer.write<float>(moments.magnitudes);
  for (size_t column : seq(moments.depth))
    writer.write(ArrayRef(moments.gram)
                     .slice(column * moments.depth, moments.depth)
                     .drop_front(column));
}

static Expected<std::unique_ptr<MemoryBuffer>>
readSlice(StringRef path, uint64_t offset, uint64_t bytes) {
  auto slice = MemoryBuffer::getFileSlice(path, bytes, offset);
  if (!slice)
    return createFileError(path, slice.getError());
  return std::move(*slice);
}

Expected<MomentsFile> MomentsFile::open(StringRef path, StringRef model) {
  auto refuse = [&](const Twine &reason) {
    return createFileError(path, createStringError(reason));
  };
  constexpr StringLiteral foreign =
      "it holds no moments; `qfuse calibrate -o M.safetensors` writes them";
  uint64_t size = 0;
  if (std::error_code error = sys::fs::file_size(path, size))
    return createFileError(path, error);
  auto start = readSlice(path, 0, std::min<uint64_t>(size, 8));
  if (!start)
    return start.takeError();
  uint64_t length =
      size < 8 ? 0 : support::endian::read64le((*start)->getBufferStart());
  if (length == 0 || length > size - 8)
    return refuse(foreign);
  auto text = readSlice(path, 8, length);
  if (!text)
    return text.takeError();
  json::Value header =
      expectedToOptional(parseJson((*text)->getBuffer())).value_or(nullptr);
  json::Object *entries = header.getAsObject();
  json::Object *metadata = entries ? entries->getObject(metadataKey) : nullptr;
  if (!metadata || metadata->getString("format") != formatName)
    return refuse(foreign);
  if (metadata->getString("version") != version)
    return refuse("its moments have a version that this qfuse does not read");
  if (metadata->getString("model") != model)
    return refuse("its moments were collected on another model, or on other "
                  "weights");

  MomentsFile file;
  file.path = path;
  entries->erase(metadataKey);
  for (const auto &[id, entry] : *entries) {
    json::Path::Root root;
    json::ObjectMapper mapper(entry, root);
    std::vector<uint64_t> ends;
    if (!mapper || !mapper.map("data_offsets", ends) || ends.size() != 2 ||
        ends[0] > ends[1] || ends[1] > size - 8 - length)
      return refuse("it is cut off or damaged");
    file.places[id] = {8 + length + ends[0], ends[1] - ends[0]};
  }
  return file;
}

Error MomentsFile::addTo(InputMoments &moments, StringRef id) const {
  auto found = places.find(toText(id));
  if (found == places.end())
    return Error::success();
  auto [offset, bytes] = found->second;
  if (bytes != 4 * countFloats(moments.depth))
    return createFileError(
        path, createStringError("the moments of '" + id + "' are damaged"));
  auto slice = readSlice(path, offset, bytes);
  if (!slice)
    return slice.takeError();
  const char *next = (*slice)->getBufferStart();
  auto read = [&] {
    return bit_cast<float>(
        support::endian::readNext<uint32_t, endianness::little>(next));
  };
  moments.rows += std::llround(read());
  for (float &sum : moments.magnitudes)
    sum += read();
  for (size_t column : seq(moments.depth))
    for (size_t row : seq(column, moments.depth))
      moments.gram[column * moments.depth + row] += read();
  return Error::success();
}
