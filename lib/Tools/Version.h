// What --version says after LLVM's own lines.

#ifndef QFUSE_LIB_TOOLS_VERSION_H
#define QFUSE_LIB_TOOLS_VERSION_H

#include "llvm/Support/CommandLine.h"

namespace qfuse {

inline void registerVersion() {
  llvm::cl::AddExtraVersionPrinter(
      [](llvm::raw_ostream &os) { os << "qfuse " QFUSE_VERSION "\n"; });
}

} // namespace qfuse

#endif // QFUSE_LIB_TOOLS_VERSION_H
