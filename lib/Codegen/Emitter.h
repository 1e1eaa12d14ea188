// A builder for the body of one kernel.

#ifndef QFUSE_LIB_CODEGEN_EMITTER_H
#define QFUSE_LIB_CODEGEN_EMITTER_H

#include "View.h"
#include "mlir/IR/Builders.h"

namespace qfuse::cuda {

class Emitter;
using Values = llvm::SmallVector<mlir::Value>;

inline constexpr int64_t warpLanes = 32;
/// The threads of a block, unless the kernel sets `Emitter::threads`.
inline constexpr int64_t blockThreads = 128;

/// The bytes that the 32 banks of shared memory serve at once.
inline constexpr int64_t allBanksBytes = 128;

/// A word that holds the low byte of `code` four times.
inline int32_t repeatByte(int32_t code) {
  return static_cast<int32_t>((code & 0xFF) * 0x01010101U);
}

/// PTX's name for `element` if that is an 8-bit float. Otherwise empty.
llvm::StringRef getFloat8Name(mlir::Type element);

/// An i32 in a kernel, or a constant, so that index arithmetic reads as
/// arithmetic and folds as it is built. Division and remainder are unsigned.
class Int {
public:
  Int(int64_t constant = 0) : constant(constant) {}
  Int(Emitter &emitter, mlir::Value value);

  std::optional<int64_t> getConstant() const {
    return value ? std::nullopt : std::optional(constant);
  }
  mlir::Value materialize(Emitter &emitter) const;

  friend Int operator+(Int lhs, Int rhs);
  friend Int operator-(Int lhs, Int rhs);
  friend Int operator*(Int lhs, Int rhs);
  friend Int operator/(Int lhs, int64_t rhs);
  friend Int operator%(Int lhs, int64_t rhs);
  friend Int operator&(Int lhs, Int rhs);
  friend Int operator|(Int lhs, Int rhs);
  friend Int operator^(Int lhs, Int rhs);
  friend Int operator<<(Int lhs, Int rhs);
  friend Int operator>>(Int lhs, Int rhs);
  friend Int min(Int lhs, Int rhs);
  friend Int max(Int lhs, Int rhs);

private:
  template <typename Op, typename Fold>
  static Int apply(Int lhs, Int rhs, Fold fold);

  Emitter *emitter = nullptr;
  mlir::Value value;
  int64_t constant = 0;
};

/// The offset of the `index`th element of `dimensions` in row-major order.
Int getOffset(Int index, llvm::ArrayRef<Dimension> dimensions);

/// Builds the body of one kernel. A condition is an i1 value, and a null
/// condition stands for true.
class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  static constexpr llvm::StringLiteral sharedName = "tiles";

  /// With `startsEarly`, the kernel may start while the launch before it is
  /// still running. The emitter puts a wait before the kernel's first access to
  /// the arena. All work before that access overlaps with the other launch.
  explicit Emitter(mlir::Location location, bool startsEarly = false);

  /// A pointer to the first element of `view`, as a new kernel parameter.
  mlir::Value addParameter(const View &view);
  /// A pointer to the start of shared memory, which has at least `bytes`.
  mlir::Value allocateShared(int64_t bytes);
  Int getThread();
  Int getBlockIndex();

  mlir::Value getConstant(mlir::TypedAttr value);
  mlir::Value getInt(int64_t value);
  mlir::Value getFloat(float value);

  /// `0 <= value && value < limit`.
  mlir::Value isBelow(Int value, Int limit);
  mlir::Value both(mlir::Value lhs, mlir::Value rhs);
  mlir::Value negate(mlir::Value condition);
  mlir::Value select(mlir::Value condition, mlir::Value yes, mlir::Value no);
  Int select(mlir::Value condition, Int yes, Int no);

  mlir::Value advance(mlir::Value pointer, Int bytes);
  /// Loads `count` adjacent scalars from an address aligned to all of them.
  /// Global memory must not change while the kernel runs.
  Values load(mlir::Value pointer, mlir::Type scalar, int64_t count);
  /// Stores the low `bytes` of each of up to four adjacent 32-bit values.
  void store(mlir::Value pointer, llvm::ArrayRef<mlir::Value> words,
             mlir::Value condition = {}, int64_t bytes = 4);
  /// Adds to a float in global memory.
  void addAtomically(mlir::Value pointer, mlir::Value value,
                     mlir::Value condition);
  /// Loads up to four adjacent words of global memory. If `condition` is false,
  /// each word is `fill` instead. Set `isFresh` if other blocks of this launch
  /// may have written the words.
  Values loadWords(mlir::Value pointer, int64_t count, mlir::Value condition,
                   int32_t fill, bool isFresh = false);
  /// Starts a copy of `bytes` from global to shared memory, unless a
  /// `condition` fails. All but the first `read` bytes become zeros.
  void copyAsync(mlir::Value to, mlir::Value from, int64_t bytes, Int read,
                 mlir::Value condition = {});
  /// Ends a group of copies.
  void commitCopies();
  /// Waits until at most `pending` of this thread's groups are unfinished.
  void awaitCopies(int64_t pending);
  void barrier();
  /// `value` in the lane whose index differs from this one's by `mask`.
  mlir::Value shuffleXor(mlir::Value value, int64_t mask);
  /// `value` in the lane that is `distance` further on, if there is one.
  mlir::Value shuffleDown(mlir::Value value, int64_t distance);
  /// Four 8x16-byte matrices, whose rows the lanes point at in turn.
  Values loadMatrices(mlir::Value pointer, bool transposes = false);
  /// `sums + a * b` on tensor cores, for fragments of the given types. `shape`
  /// has the rows, columns and depth of the instruction.
  Values multiplyMatrices(llvm::ArrayRef<int64_t> shape,
                          llvm::ArrayRef<mlir::Value> a, mlir::Type aElement,
                          llvm::ArrayRef<mlir::Value> b, mlir::Type bElement,
                          llvm::ArrayRef<mlir::Value> sums);
  /// Ends the block, unless it is the last of `count` blocks to arrive at
  /// `counter`. The last block sees all that the others have stored, and resets
  /// the counter.
  void keepLastBlock(mlir::Value counter, int64_t count);
  /// Emits one PTX instruction that has no side effects. Use this where MLIR
  /// has no op for the instruction.
  mlir::Value instruction(llvm::StringRef opcode, mlir::Type result,
                          mlir::ValueRange operands);

  /// Has only the threads with `condition` run `body`.
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  /// A loop that stays rolled. `body` maps the carried values to the next.
  Values loop(int64_t trips, llvm::ArrayRef<mlir::Value> carried,
              llvm::function_ref<Values(Int, Values)> body);
  /// The same for a `body` that updates the values which `getCarried` points
  /// at.
  void
  loopOver(int64_t trips,
           llvm::function_ref<llvm::SmallVector<mlir::Value *>()> getCarried,
           llvm::function_ref<void(Int)> body);

  mlir::Region body;
  /// What each parameter points at.
  llvm::SmallVector<View> parameters;
  int64_t sharedBytes = 0;
  /// The threads of a block. Set this before calling `getThread`.
  int64_t threads = blockThreads;
  /// If not 0, ptxas must use so few registers that a multiprocessor holds this
  /// many blocks.
  int64_t residentBlocks = 0;
  const bool startsEarly;
  /// As `Architecture::convertsSlowly`.
  bool convertsSlowly = false;

private:
  /// Precedes each access to memory. Returns whether a load may take the
  /// non-coherent path, for data that stays the same while the kernel runs.
  bool beginAccess(mlir::Value pointer);
  /// Emits PTX with side effects, which runs if `condition` holds. `text`
  /// numbers its results before its operands. The results start out as
  /// `initial`.
  Values inlinePtx(llvm::StringRef text, Values operands,
                   mlir::Value condition = {},
                   llvm::ArrayRef<mlir::Value> initial = {});
  mlir::Type getStructType(mlir::TypeRange types);
  Values unpackStruct(mlir::Value aggregate);

  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
  bool hasWaited = false;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_EMITTER_H
