// A set of names that hands out new ones.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_UNIQUENAMES_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_UNIQUENAMES_H

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/Allocator.h"

namespace qfuse::onnxio {

class UniqueNames {
public:
  bool contains(llvm::StringRef name) const { return names.contains(name); }

  /// Takes `name`, and returns whether it was free.
  bool claim(llvm::StringRef name) { return names.insert(name).second; }

  /// Takes the first of `base`, `base_1`, `base_2` and so on that is free and
  /// not reserved. The result lives as long as this set.
  llvm::StringRef
  make(const llvm::Twine &base,
       llvm::function_ref<bool(llvm::StringRef)> isReserved = {}) {
    llvm::SmallString<128> name;
    base.toVector(name);
    unsigned *suffix = nullptr;
    for (size_t length = name.size();;) {
      if (!isReserved || !isReserved(name))
        if (auto [entry, isNew] = names.insert(name); isNew)
          return entry->first();
      suffix = suffix ? suffix : &lastSuffixes[name];
      name.truncate(length);
      ("_" + llvm::Twine(++*suffix)).toVector(name);
    }
  }

private:
  llvm::StringSet<llvm::BumpPtrAllocator> names;
  llvm::StringMap<unsigned> lastSuffixes;
};

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_UNIQUENAMES_H
