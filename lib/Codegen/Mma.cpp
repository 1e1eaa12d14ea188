// Turing's instructions are a half or a quarter of the later ones.

#include "Mma.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace qfuse::cuda;

void Mma::add(ArrayRef<Value> a, ArrayRef<Value> b,
              MutableArrayRef<Value> sums) const {
  bool isBytes = !rowElement.isF16();
  auto run = [&](ArrayRef<Value> left, ArrayRef<Value> right,
                 MutableArrayRef<Value> part) {
    int64_t rows = 4 * part.size(), depth = right.size() * (isBytes ? 16 : 8);
    llvm::copy(emitter.multiplyMatrices({rows, mmaColumns, depth}, left,
                                        rowElement, right, columnElement, part),
               part.begin());
  };
  if (cutsSums) {
    Values parts(sums.size(), emitter.getFloat(0));
    run(a, b, parts);
    for (auto [sum, part] : llvm::zip_equal(sums, parts))
      sum = arith::AddFOp::create(emitter, sum, part);
    return;
  }
  if (!isTuring)
    return run(a, b, sums);
  for (size_t half : {0, 1}) {
    if (!isBytes)
      run(a.slice(2 * half, 2), b[half], sums);
    else
      for (size_t octet : {0, 1})
        run(a[2 * half + octet], b[half], sums.slice(2 * octet, 2));
  }
}
