// Checksums, and reading whole files.

#include "Bytes.h"

#include "Message.h"

#include <cerrno>
#include <fstream>

namespace fs = std::filesystem;

namespace qfuse::runtime {

void append(std::vector<uint8_t> &out, ByteSpan bytes) {
  out.insert(out.end(), bytes.begin(), bytes.end());
}

/// Table k advances a byte's remainder past k further bytes.
static constexpr auto crcTables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto &table : tables) {
      for (int bit = 0; bit < 8; ++bit)
        remainder = (remainder >> 1) ^ (remainder & 1 ? 0xEDB88320 : 0);
      table[byte] = remainder;
    }
  }
  return tables;
}();

uint32_t crc32(ByteSpan bytes) {
  uint32_t crc = ~0U;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    uint64_t word = readScalar<uint64_t>(bytes.data()) ^ crc;
    crc = 0;
    for (int i = 0; i < 8; ++i)
      crc ^= crcTables[7 - i][(word >> (8 * i)) & 0xFF];
  }
  for (uint8_t byte : bytes)
    crc = (crc >> 8) ^ crcTables[0][(crc ^ byte) & 0xFF];
  return ~crc;
}

std::vector<uint8_t> readFile(const fs::path &path) {
  constexpr uint64_t limit = uint64_t{16} << 30;
  std::error_code error;
  uint64_t size = fs::file_size(path, error);
  if (error)
    fail("cannot read ", path.string(), ": ", error.message());
  if (size > limit)
    fail("cannot read ", path.string(), ": it is larger than 16 GiB");
  std::vector<uint8_t> bytes(size);
  std::ifstream file(path, std::ios::binary);
  if (!file.read(reinterpret_cast<char *>(bytes.data()), size))
    fail("cannot read ", path.string(), ": ", std::strerror(errno));
  return bytes;
}

} // namespace qfuse::runtime
