// Reading the text files that users give, and writing any file safely.

#ifndef QFUSE_SUPPORT_FILES_H
#define QFUSE_SUPPORT_FILES_H

#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

namespace qfuse {

/// The contents of a UTF-8 file, without its byte order mark.
llvm::Expected<std::string> readText(llvm::StringRef path);

/// `llvm::json::parse`, except that it refuses what would overflow its stack.
llvm::Expected<llvm::json::Value> parseJson(llvm::StringRef text);

/// `bytes` as a JSON string. Names in a model need not be Unicode.
std::string toText(llvm::StringRef bytes);

/// Replaces `path` with what `write` produces. On failure the file stays as it
/// was. `write` also gets the path of the draft that `runtime::Outputs` has
/// made.
llvm::Error writeWhole(
    llvm::StringRef path,
    llvm::function_ref<llvm::Error(llvm::raw_fd_ostream &, llvm::StringRef)>
        write);
llvm::Error writeText(llvm::StringRef path, llvm::StringRef text);

} // namespace qfuse

#endif // QFUSE_SUPPORT_FILES_H
