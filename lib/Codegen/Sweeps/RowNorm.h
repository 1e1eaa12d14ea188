// Softmax or normalization of one row, by a team of lanes.

#ifndef QFUSE_CODEGEN_SWEEPS_ROWNORM_H
#define QFUSE_CODEGEN_SWEEPS_ROWNORM_H

#include "Codegen/Epilogue.h"

namespace qfuse::cuda {

/// A team of adjacent lanes has one row. The team goes over the row three
/// times: for the largest or mean value, for a sum, and for the results. A
/// short row stays in registers.
class RowNorm {
public:
  static constexpr int64_t width = 4, maxKeptPasses = 8;

  /// What all rows of a kernel share.
  struct Team {
    /// The team has `size` lanes. It goes along `axis` of `input`, up to at
    /// least `columns`.
    Team(Emitter &emitter, const View &input, unsigned axis, int64_t size,
         int64_t columns);

    Emitter &emitter;
    Grid grid;
    int64_t length, size, passes;
    Accessor accessor;
    Int member;
  };

  /// Starts to load a short row.
  RowNorm(const Team &team, Int row);
  /// Gives `use` the column and the results of each of this lane's runs.
  void emit(NormAttr norm, llvm::function_ref<void(Int, const Values &)> use);

private:
  template <typename Op>
  mlir::Value apply(mlir::Value lhs, mlir::Value rhs) {
    return Op::create(emitter, lhs, rhs);
  }
  Int getColumn(Int pass) const {
    return (pass * team.size + team.member) * width;
  }
  Values load(Int pass);
  /// Folds `carried` over all passes.
  Values forEachPass(Values carried,
                     llvm::function_ref<Values(Int, Values)> body);
  /// Combines `map` of each element of the row.
  template <typename Op>
  mlir::Value reduce(float neutral,
                     llvm::function_ref<mlir::Value(mlir::Value)> map);

  const Team &team;
  Emitter &emitter;
  Int row;
  llvm::SmallVector<Values> kept;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_SWEEPS_ROWNORM_H
