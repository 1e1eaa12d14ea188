// Reading the text files that users give, and writing any file safely.

#include "qfuse/Support/Files.h"

#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"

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

Error qfuse::writeWhole(StringRef path,
                        function_ref<Error(raw_fd_ostream &)> write) {
  auto fail = [&](Error error) {
    return createStringError("cannot write '" + path +
                             "': " + toString(std::move(error)));
  };
  auto fill = [&](raw_fd_ostream &os) -> Error {
    Error error = write(os);
    os.flush();
    std::error_code code = os.error();
    os.clear_error();
    if (error || !code)
      return error;
    return fail(errorCodeToError(code));
  };
  // A device or a pipe cannot be replaced.
  if (sys::fs::exists(path) && !sys::fs::is_regular_file(path)) {
    std::error_code code;
    raw_fd_ostream os(path, code);
    return code ? fail(errorCodeToError(code)) : fill(os);
  }
  // Not a TempFile, which would take over the host program's signal handlers.
  std::string draft =
      (path + "." + Twine(sys::Process::GetRandomNumber()) + ".tmp").str();
  std::error_code code;
  raw_fd_ostream os(draft, code, sys::fs::CD_CreateNew);
  if (code)
    return fail(errorCodeToError(code));
  FileRemover remover(draft);
  if (Error error = fill(os))
    return error;
  code = sys::fs::rename(draft, path);
  return code ? fail(errorCodeToError(code)) : Error::success();
}

Error qfuse::writeText(StringRef path, StringRef text) {
  return writeWhole(path, [&](raw_fd_ostream &os) {
    os << text;
    return Error::success();
  });
}
