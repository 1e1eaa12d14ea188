// Builds the text of errors.

#ifndef QFUSE_LIB_RUNTIME_MESSAGE_H
#define QFUSE_LIB_RUNTIME_MESSAGE_H

#include "qfuse/Runtime/Error.h"

#include <sstream>
#include <string>

namespace qfuse::runtime {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <typename Kind = Error, typename... Parts>
[[noreturn]] void fail(const Parts &...parts) {
  throw Kind(concat(parts...));
}

/// Prints a list of numbers as "[1, 3, 224, 224]".
template <typename Range>
std::string listText(const Range &values) {
  std::string text = "[";
  for (auto value : values)
    text += (text.size() > 1 ? ", " : "") + std::to_string(value);
  return text + "]";
}

} // namespace qfuse::runtime

#endif // QFUSE_LIB_RUNTIME_MESSAGE_H
