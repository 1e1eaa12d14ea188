// The host function, and the kernels and constants that it refers to.

#ifndef QFUSE_LIB_CODEGEN_PROGRAM_H
#define QFUSE_LIB_CODEGEN_PROGRAM_H

#include "Emitter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qfuse/Dialect/Ops.h"

namespace qfuse::cuda {

struct LaunchKind {
  /// The kernel's family. Several families are joined by "+".
  std::string family;
  /// For a matrix product: the name of its tile, and the result of
  /// `describeProblem`.
  std::string tile, problem;
  bool onTensorCores = false;
  /// In nanoseconds.
  int64_t estimate = 0;
};

/// Adds buffers, constants and launches to a host function.
class Program {
public:
  /// Creates the host function beside `model`. The host function works on
  /// buffers, and is to replace `model`.
  static mlir::func::FuncOp createHost(mlir::func::FuncOp model);
  explicit Program(mlir::func::FuncOp host);

  mlir::func::FuncOp getHost() const { return host; }
  /// The builder starts out at the end of the host function.
  mlir::OpBuilder &getBuilder() { return builder; }
  View allocate(mlir::Type tensor, std::optional<unsigned> packed);
  View allocateBytes(int64_t bytes);
  /// Adds a constant. With `isState`, kernels may also write it, but must
  /// restore it before they end.
  View addBytes(llvm::ArrayRef<char> bytes, bool isState = false);
  template <typename T>
  View addConstant(llvm::ArrayRef<T> values, bool isState = false) {
    return addBytes({reinterpret_cast<const char *>(values.data()),
                     values.size() * sizeof(T)},
                    isState);
  }
  View addConstant(ConstantOp constant, std::optional<unsigned> packed);

  /// Takes the kernel out of `emitter`. Equal kernels are kept once.
  void launch(Emitter &emitter, int64_t blocks, const LaunchKind &kind,
              mlir::Location location);

  /// Adds a result after the model's own.
  void addResult(mlir::Type tensor, const llvm::Twine &name);
  /// Returns the row-major `outputs`.
  void finish(llvm::ArrayRef<View> outputs);

  /// Called with the `gpu.module` of each new kernel. It may empty that module.
  llvm::function_ref<void(mlir::Operation *)> onKernel;

private:
  mlir::Value getIndex(int64_t value);
  /// The first `bytes` of `view`.
  mlir::Value getBytes(const View &view, int64_t bytes);
  mlir::SymbolRefAttr addKernel(Emitter &emitter, const LaunchKind &kind);

  mlir::func::FuncOp host;
  /// `symbols` inserts before the host function, and `builder` within it.
  mlir::ImplicitLocOpBuilder symbols, builder;
  llvm::DenseMap<int64_t, mlir::Value> indices;
  /// Equal constants are kept once, as for the steps of a recurrent layer.
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
  unsigned numConstants = 0;
  /// The names of the kernels, by the fingerprint of their ops.
  llvm::StringMap<mlir::StringAttr> kernels;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_PROGRAM_H
