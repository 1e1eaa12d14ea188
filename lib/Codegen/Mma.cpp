// Turing's instructions are a half or a quarter of the later ones.

#include "Mma.h"

using namespace mlir;
using namespace qfuse::cuda;

void Mma::add(ArrayRef<Value> a, ArrayRef<Value> b,
              MutableArrayRef<Value> sums) const {
  bool isInteger = !rowElement.isF16();
  auto run = [&](ArrayRef<Value> left, ArrayRef<Value> right,
                 MutableArrayRef<Value> part) {
    int64_t rows = 4 * part.size(), depth = right.size() * (isInteger ? 16 : 8);
    llvm::copy(emitter.multiplyMatrices({rows, mmaColumns, depth}, left,
                                        rowElement, right, columnElement, part),
               part.begin());
  };
  if (!isTuring)
    return run(a, b, sums);
  for (size_t half : {0, 1}) {
    if (!isInteger)
      run(a.slice(2 * half, 2), b[half], sums);
    else
      for (size_t octet : {0, 1})
        run(a[2 * half + octet], b[half], sums.slice(2 * octet, 2));
  }
}
