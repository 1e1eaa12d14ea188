// Little-endian encoding, checksums and reading whole files.

#ifndef QFUSE_LIB_RUNTIME_BYTES_H
#define QFUSE_LIB_RUNTIME_BYTES_H

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace qfuse::runtime {

static_assert(std::endian::native == std::endian::little,
              "CUDA hosts are little-endian, and so are the stored formats");

using ByteSpan = std::span<const uint8_t>;

inline ByteSpan asBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t *>(text.data()), text.size()};
}

inline std::string_view asText(ByteSpan bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

template <typename T>
T readScalar(const uint8_t *bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

void append(std::vector<uint8_t> &out, ByteSpan bytes);

/// Appends each value at the width of its type.
template <typename... Ts>
void appendScalars(std::vector<uint8_t> &out, Ts... values) {
  (append(out, std::bit_cast<std::array<uint8_t, sizeof(Ts)>>(values)), ...);
}

/// The CRC-32 of zlib and ZIP.
uint32_t crc32(ByteSpan bytes);

/// Reads a regular file of at most 16 GiB.
std::vector<uint8_t> readFile(const std::filesystem::path &path);

} // namespace qfuse::runtime

#endif // QFUSE_LIB_RUNTIME_BYTES_H
