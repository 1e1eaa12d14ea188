// Reads and writes the engine file.

#include "qfuse/Runtime/Engine.h"

#include "Bytes.h"
#include "Message.h"
#include "qfuse/Runtime/Outputs.h"

namespace qfuse::runtime {
namespace {

/// Like PNG's signature, this does not survive a transfer in text mode.
constexpr std::string_view magic = "\x89QFX\r\n\x1A\n";
constexpr size_t versionAt = 8, checksumAt = 12, sizeAt = 16, headerBytes = 24;
constexpr uint64_t maxListLength = 1 << 20;

/// Visits the fields of a record in file order, for reading and for writing.
template <typename Archive, typename Record>
void visitFields(Archive &archive, Record &r) {
  using Plain = std::remove_const_t<Record>;
  auto visit = [&](auto &...fields) { (archive.field(fields), ...); };
  if constexpr (std::is_same_v<Plain, Engine>) {
    visit(r.arch, r.arenaBytes, r.inputs, r.outputs, r.launches, r.modules,
          r.weights);
    if (archive.version >= 2)
      visit(r.otherPlans);
    if (archive.version >= 3)
      visit(r.takesSmallerBatches);
  } else if constexpr (std::is_same_v<Plain, Plan>)
    visit(r.inputs, r.outputs, r.launches);
  else if constexpr (std::is_same_v<Plain, Tensor>)
    visit(r.name, r.dtype, r.shape, r.offset);
  else if constexpr (std::is_same_v<Plain, Launch>) {
    visit(r.module, r.kernel, r.label, r.grid, r.block, r.dynamicSharedBytes,
          r.arguments);
    if (archive.version >= 2)
      visit(r.startsEarly);
  } else if constexpr (std::is_same_v<Plain, Argument>) {
    visit(r.buffer, r.offset);
    if (archive.version >= 4)
      visit(r.tensor);
  } else if constexpr (std::is_same_v<Plain, Module>)
    visit(r.ptx, r.cubin);
  else
    visit(r[0], r[1], r[2]);
}

template <typename T>
concept List = requires(T list) { list.clear(); };
template <typename T>
concept Blob = List<T> && sizeof(typename T::value_type) == 1;

void checkListLength(uint64_t length) {
  if (length > maxListLength)
    fail("a list of ", length, " entries is over the limit of ", maxListLength);
}

struct Writer {
  template <typename T>
  void field(const T &value) {
    if constexpr (std::is_scalar_v<T>) {
      appendScalars(out, value);
    } else if constexpr (Blob<T>) {
      field(uint64_t{value.size()});
      out.insert(out.end(), value.begin(), value.end());
    } else if constexpr (List<T>) {
      checkListLength(value.size());
      field(uint64_t{value.size()});
      for (const auto &element : value)
        field(element);
    } else {
      visitFields(*this, value);
    }
  }

  static constexpr uint32_t version = Engine::formatVersion;
  std::vector<uint8_t> out;
};

struct Reader {
  ByteSpan take(uint64_t size) {
    if (size > rest.size())
      fail("the engine is damaged: a field runs past the end of the file");
    ByteSpan bytes = rest.first(size);
    rest = rest.subspan(size);
    return bytes;
  }

  uint64_t takeLength() { return readScalar<uint64_t>(take(8).data()); }

  void field(bool &value) {
    uint8_t byte = take(1)[0];
    if (byte > 1)
      fail("the engine is damaged: a flag is neither 0 nor 1");
    value = byte != 0;
  }

  template <typename T>
  void field(T &value) {
    if constexpr (std::is_scalar_v<T>) {
      value = readScalar<T>(take(sizeof(T)).data());
    } else if constexpr (Blob<T>) {
      ByteSpan bytes = take(takeLength());
      value.assign(bytes.begin(), bytes.end());
    } else if constexpr (List<T>) {
      // Grown entry by entry, so that a false length allocates nothing.
      uint64_t length = takeLength();
      checkListLength(length);
      while (value.size() < length)
        field(value.emplace_back());
    } else {
      visitFields(*this, value);
    }
  }

  ByteSpan rest;
  uint32_t version;
};

/// A reader of what follows the header, once the header vouches for it.
Reader openBody(ByteSpan bytes) {
  if (!asText(bytes).starts_with(magic))
    fail("not a qfuse engine (`qfuse compile` makes one from an ONNX model)");
  if (bytes.size() < headerBytes)
    fail("the engine is cut off inside its header");
  auto version = readScalar<uint32_t>(&bytes[versionAt]);
  if (version == 0 || version > Engine::formatVersion)
    fail("the engine has format version ", version,
         ", but this runtime reads up to version ", Engine::formatVersion);
  auto size = readScalar<uint64_t>(&bytes[sizeAt]);
  if (size != bytes.size())
    fail("the engine is ", size > bytes.size() ? "cut off" : "damaged",
         ": it has ", bytes.size(), " bytes, but its header says ", size);
  ByteSpan body = bytes.subspan(headerBytes);
  if (crc32(body) != readScalar<uint32_t>(&bytes[checksumAt]))
    fail("the engine is damaged: its checksum does not match");
  return {body, version};
}

} // namespace

std::vector<uint8_t> Engine::serialize() const {
  verify();
  Writer writer{std::vector<uint8_t>(headerBytes)};
  // Growing past the weights would copy them once more. Pages that stay unused
  // cost nothing.
  writer.out.reserve(2 * weights.size());
  writer.field(*this);
  std::vector<uint8_t> header(magic.begin(), magic.end());
  appendScalars(header, formatVersion,
                crc32(ByteSpan(writer.out).subspan(headerBytes)),
                uint64_t{writer.out.size()});
  std::memcpy(writer.out.data(), header.data(), headerBytes);
  return std::move(writer.out);
}

Engine Engine::parse(std::span<const uint8_t> bytes) {
  Reader reader = openBody(bytes);
  Engine engine;
  reader.field(engine);
  if (!reader.rest.empty())
    fail("the engine is damaged: bytes are left after its last field");
  engine.verify();
  return engine;
}

void Engine::save(const std::filesystem::path &path) const {
  writeFile(path, asText(serialize()));
}

Engine Engine::load(const std::filesystem::path &path) {
  std::string prefix;
  try {
    std::vector<uint8_t> bytes = readFile(path);
    prefix = path.string() + ": ";
    return parse(bytes);
  } catch (const Error &error) {
    fail<ModelError>(prefix, error.what());
  }
}

} // namespace qfuse::runtime
