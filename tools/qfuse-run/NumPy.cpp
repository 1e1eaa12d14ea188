// Reads .npy and writes .npz, as `numpy.lib.format` specifies them.

#include "NumPy.h"

#include "Bytes.h"
#include "Message.h"
#include "qfuse/Runtime/Outputs.h"

#include <algorithm>
#include <charconv>

namespace qfuse::runtime {

constexpr std::string_view magic = "\x93NUMPY";

/// The text of a value in the header, which is a Python dictionary: the inside
/// of a string or of a tuple, or a bare word.
static std::string_view headerValue(std::string_view header,
                                    std::string_view key) {
  size_t at = header.find(concat("'", key, "'"));
  at = header.find_first_not_of(": ", header.find(':', at));
  if (at == header.npos)
    fail("its header has no '", key, "'");
  std::string_view rest = header.substr(at);
  if (rest[0] != '\'' && rest[0] != '(')
    return rest.substr(0, rest.find_first_of(", }"));
  return rest.substr(1, rest.find(rest[0] == '(' ? ')' : '\'', 1) - 1);
}

/// The type without its byte order: "f4" for float32.
static std::string typeCode(DType dtype) {
  return concat(dtypeName(dtype)[0], elementBytes(dtype));
}

static DType parseType(std::string_view description) {
  for (const char *name :
       {"bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64",
        "uint64", "float16", "float32", "float64"})
    if (DType dtype = *parseDType(name);
        description.size() == 3 && description.ends_with(typeCode(dtype)))
      return dtype;
  fail("its element type '", description, "' is not one that an engine takes");
}

static std::vector<int64_t> parseShape(std::string_view text) {
  std::vector<int64_t> shape;
  // Python 2 wrote an L after each number.
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != text.npos;) {
    auto [end, error] = std::from_chars(&text[at], text.data() + text.size(),
                                        shape.emplace_back());
    if (error != std::errc() || shape.size() > 64)
      fail("its header has an invalid shape");
    at = end - text.data();
  }
  return shape;
}

static std::vector<uint8_t>
fromColumnMajor(ByteSpan data, std::span<const int64_t> shape, size_t width) {
  std::vector<uint8_t> rowMajor(data.size());
  for (size_t from = 0; from < data.size() / width; ++from) {
    size_t rest = from, to = 0;
    for (int64_t extent : shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&rowMajor[to * width], &data[from * width], width);
  }
  return rowMajor;
}

static Output parseNpy(ByteSpan bytes) {
  if (asText(bytes).starts_with("PK"))
    fail("it is an .npz archive; give each input as an .npy file");
  if (!asText(bytes).starts_with(magic) || bytes.size() < 12)
    fail("it is not an .npy file");
  unsigned version = bytes[magic.size()];
  if (version < 1 || version > 3)
    fail("it has the unknown .npy version ", version);
  size_t start = version == 1 ? 10 : 12;
  size_t length = version == 1 ? readScalar<uint16_t>(&bytes[8])
                               : readScalar<uint32_t>(&bytes[8]);
  if (length > bytes.size() - start)
    fail("it is cut off inside its header");
  std::string_view header = asText(bytes.subspan(start, length));
  ByteSpan data = bytes.subspan(start + length);

  std::string_view description = headerValue(header, "descr");
  Output array{"", parseType(description),
               parseShape(headerValue(header, "shape"))};
  if (uint64_t needed = tensorBytes(array.dtype, array.shape);
      needed != data.size())
    fail("it has ", data.size(), " bytes of data, but its shape needs ",
         needed);
  size_t width = elementBytes(array.dtype);
  if (headerValue(header, "fortran_order") == "True")
    array.data = fromColumnMajor(data, array.shape, width);
  else
    array.data.assign(data.begin(), data.end());
  if (description[0] == '>')
    for (auto at = array.data.begin(); at != array.data.end(); at += width)
      std::reverse(at, at + width);
  return array;
}

Output readNpy(const std::filesystem::path &path) {
  std::vector<uint8_t> bytes = readFile(path);
  try {
    return parseNpy(bytes);
  } catch (const Error &error) {
    fail("cannot read ", path.string(), ": ", error.what());
  }
}

static std::vector<uint8_t> toNpy(const Output &array) {
  std::string header = concat("{'descr': '<", typeCode(array.dtype),
                              "', 'fortran_order': False, 'shape': (");
  for (int64_t extent : array.shape)
    header += concat(extent, ", ");
  header += ")}";
  // The data starts at a multiple of 64 bytes.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  std::vector<uint8_t> bytes(magic.begin(), magic.end());
  appendScalars(bytes, uint8_t{1}, uint8_t{0},
                static_cast<uint16_t>(header.size()));
  append(bytes, asBytes(header));
  append(bytes, array.data);
  return bytes;
}

/// Narrows a size to its field of the archive.
template <typename Field>
static Field zipField(size_t value) {
  if (value >= static_cast<Field>(-1))
    fail("the outputs do not fit in an .npz file of 4 GiB and 65534 arrays");
  return value;
}

// An .npz file is a ZIP archive of .npy files. These are stored uncompressed.
void writeNpz(const std::filesystem::path &path,
              std::span<const Output> arrays) {
  constexpr uint32_t localSignature = 0x04034B50, centralSignature = 0x02014B50,
                     endSignature = 0x06054B50, zero32 = 0;
  constexpr uint16_t version = 20, utf8Names = 1 << 11, firstDate = 0x21,
                     zero16 = 0;
  std::vector<uint8_t> archive, directory;
  for (const Output &array : arrays) {
    std::string name = array.name + ".npy";
    std::vector<uint8_t> npy = toNpy(array), description;
    auto size = zipField<uint32_t>(npy.size());
    appendScalars(description, version, utf8Names, /*method=*/zero16,
                  /*time=*/zero16, firstDate, crc32(npy), size, size,
                  zipField<uint16_t>(name.size()), /*extra=*/zero16);

    appendScalars(directory, centralSignature, version);
    append(directory, description);
    appendScalars(directory, /*comment=*/zero16, /*disk=*/zero16,
                  /*attributes=*/zero16, zero32,
                  zipField<uint32_t>(archive.size()));
    append(directory, asBytes(name));

    appendScalars(archive, localSignature);
    for (ByteSpan part : {ByteSpan(description), asBytes(name), ByteSpan(npy)})
      append(archive, part);
  }
  auto count = zipField<uint16_t>(arrays.size());
  auto directoryAt = zipField<uint32_t>(archive.size());
  append(archive, directory);
  appendScalars(archive, endSignature, /*disks=*/zero32, count, count,
                zipField<uint32_t>(directory.size()), directoryAt,
                /*comment=*/zero16);
  writeFile(path, asText(archive));
}

} // namespace qfuse::runtime
