// Writes a profile as JSON.

#include "qfuse/Runtime/Profile.h"

#include <algorithm>
#include <bit>
#include <iomanip>
#include <sstream>

namespace qfuse::runtime {

/// The length of the valid multi-byte UTF-8 character that starts `text`, or 0.
static size_t characterLength(std::string_view text) {
  auto lead = static_cast<uint8_t>(text[0]);
  size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size())
    return 0;
  uint32_t code = lead & (0x7F >> length);
  for (uint8_t byte : text.substr(1, length - 1)) {
    if (std::countl_one(byte) != 1)
      return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr uint32_t smallest[] = {0x80, 0x800, 0x10000};
  bool surrogate = code >= 0xD800 && code < 0xE000;
  return code < smallest[length - 2] || code > 0x10FFFF || surrogate ? 0
                                                                     : length;
}

/// Node names are any bytes, so those that are not UTF-8 are escaped one by
/// one.
static std::string jsonString(std::string_view text) {
  std::ostringstream out;
  out << '"' << std::hex << std::setfill('0');
  while (!text.empty()) {
    unsigned byte = static_cast<uint8_t>(text[0]);
    size_t length = characterLength(text);
    if (length)
      out << text.substr(0, length);
    else if (byte == '"' || byte == '\\')
      out << '\\' << text[0];
    else if (byte < 0x20 || byte > 0x7E)
      out << "\\u" << std::setw(4) << byte;
    else
      out << text[0];
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out.str() + '"';
}

std::string Profile::toJson() const {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out << "{\n  \"version\": 1,\n  \"device\": " << jsonString(device)
      << ",\n  \"simulated\": " << std::boolalpha << simulated
      << ",\n  \"kernels\": [";
  const char *separator = "\n";
  for (const LaunchProfile &launch : launches) {
    out << separator << "    {\"name\": " << jsonString(launch.kernel)
        << ", \"label\": " << jsonString(launch.label);
    if (const auto &counts = launch.counters)
      out << ", \"instructions\": " << counts->instructions
          << ", \"mma\": " << counts->mma
          << ", \"global_bytes\": " << counts->globalBytes
          << ", \"global_sectors\": " << counts->globalSectors
          << ", \"used_bytes\": " << counts->usedBytes
          << ", \"bank_conflicts\": " << counts->bankConflicts
          << ", \"main_loop_bank_conflicts\": "
          << counts->mainLoopBankConflicts;
    if (launch.microseconds)
      out << ", \"microseconds\": " << *launch.microseconds;
    out << "}";
    separator = ",\n";
  }
  return out.str() + "\n  ]\n}\n";
}

} // namespace qfuse::runtime
