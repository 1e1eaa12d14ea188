// Reading the text files that users give, and writing any file safely.

#include "qfuse/Support/Files.h"

#include "qfuse/Runtime/Outputs.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

Expected<std::string> qfuse::readText(StringRef path) {
  auto file = MemoryBuffer::getFile(path, /*IsText=*/true);
  if (!file)
    return createStringError("cannot be read: " + file.getError().message());
  StringRef text = (*file)->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  if (!json::isUTF8(text) || text.contains('\0'))
    return createStringError("it is not text in UTF-8");
  return text.str();
}

Expected<json::Value> qfuse::parseJson(StringRef text) {
  constexpr int maxDepth = 64;
  int depth = 0;
  bool isQuoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    i += c == '\\';
    isQuoted ^= c == '"';
    if (!isQuoted)
      depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > maxDepth)
      return createStringError("it is nested more than " + Twine(maxDepth) +
                               " levels deep");
  }
  Expected<json::Value> value = json::parse(text);
  if (!value)
    return createStringError("it is not valid JSON: " +
                             toString(value.takeError()));
  return value;
}

std::string qfuse::toText(StringRef bytes) {
  return json::isUTF8(bytes) ? bytes.str() : json::fixUTF8(bytes);
}

Error qfuse::writeWhole(
    StringRef path,
    function_ref<Error(raw_fd_ostream &, StringRef)> write) try {
  runtime::Outputs outputs;
  std::string draft = outputs.add(path.str());
  std::error_code code;
  raw_fd_ostream os(draft, code);
  if (!code) {
    Error error = write(os, draft);
    os.close();
    code = os.error();
    // A stream that is destroyed with an error ends the process.
    os.clear_error();
    if (error)
      return error;
  }
  if (code)
    return createStringError("cannot write '" + path + "': " + code.message());
  outputs.commit();
  return Error::success();
} catch (const std::runtime_error &error) {
  return createStringError(Twine(error.what()));
}

Error qfuse::writeText(StringRef path, StringRef text) {
  return writeWhole(path, [&](raw_fd_ostream &os, StringRef) {
    os << text;
    return Error::success();
  });
}
