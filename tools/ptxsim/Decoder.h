// What an instruction family uses to turn a PTX statement into instructions.

#ifndef QFUSE_TOOLS_PTXSIM_DECODER_H
#define QFUSE_TOOLS_PTXSIM_DECODER_H

#include "Handlers.h"
#include "Parser.h"

#include <initializer_list>
#include <unordered_map>

namespace qfuse::ptxsim {

/// Decodes the statements of one kernel. An opcode's function takes the
/// modifiers and operands that it understands. If any is left over, the
/// statement is refused, so nothing is ever silently ignored.
class Decoder {
public:
  using Opcode = void(Decoder &);
  /// The addresses of parameters and shared variables.
  using Symbols = std::unordered_map<std::string_view, uint64_t>;

  Decoder(Kernel &kernel, const Symbols &symbols)
      : kernel(kernel), symbols(symbols) {}

  void decode(const Statement &statement);
  [[noreturn]] void refuse(std::string_view reason = "") const;
  void noteBlockSynchronization() { kernel.synchronizesBlocks = true; }

  // Modifiers, in whatever order they are written.

  bool take(std::string_view modifier);
  /// The index in `choices` of the first modifier that is one of them.
  std::optional<unsigned>
  takeAny(std::initializer_list<std::string_view> choices);
  unsigned expectAny(std::initializer_list<std::string_view> choices);
  void expect(std::string_view modifier) { expectAny({modifier}); }
  /// The first modifier that is a type.
  Type takeType();

  /// Calls `body<T>()` for the one of `Ts` that stands for `type`.
  template <typename... Ts, typename Body>
  void withType(Type type, Body body) {
    auto attempt = [&]<typename T>() {
      bool isFloat = std::is_same_v<T, float>;
      if (type.bits != sizeof(T) * 8 || type.isFloat() != isFloat ||
          type.isSigned() != (std::is_signed_v<T> && !isFloat))
        return false;
      body.template operator()<T>();
      return true;
    };
    if (!(attempt.template operator()<Ts>() || ...))
      refuse();
  }

  /// Calls `body` with the unsigned type of a register that holds `type`. It
  /// suits operations whose low bits depend only on their operands' low bits.
  template <typename Body>
  void withWord(Type type, Body body) {
    withType<uint32_t, uint64_t>({Type::Kind::Bits, std::max(type.bits, 32U)},
                                 body);
  }

  /// Calls `body` for any type of integer arithmetic.
  template <typename Body>
  void withInteger(Type type, Body body) {
    withType<uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>(type,
                                                                      body);
  }

  // Operands, from left to right.

  bool hasOperand() const { return nextOperand < statement->operands.size(); }
  const Operand &peekOperand() const;
  const Operand &takeOperand();
  /// The `count` elements of a vector operand.
  std::span<const Operand> takeVector(size_t count);
  uint32_t takeImmediate();
  Slot takeSource(unsigned bits = 32) { return source(takeOperand(), bits); }
  Slot takeResult(unsigned bits = 32) { return result(takeOperand(), bits); }
  /// The base and the offset of `[base + offset]`.
  std::pair<Slot, int32_t> takeAddress(Space space);

  Slot source(const Operand &operand, unsigned bits = 32);
  Slot result(const Operand &operand, unsigned bits = 32);
  Slot constant(uint64_t value);
  /// A 64-bit register that lives until the end of the statement.
  Slot temporary();

  // Instructions.

  /// Appends an instruction. The reference is valid until the next instruction
  /// is appended. `source` may append one, so take the operands first.
  Instruction &emit(Handler *handler, std::initializer_list<Slot> results = {},
                    std::initializer_list<Slot> sources = {});

  /// Emits `result = function(sources...)` in each lane. Returns `result`.
  template <typename Function>
  Slot apply(Function, Slot result, std::initializer_list<Slot> sources) {
    emit(vectorized<Lanewise<Function>::run>(), {result}, sources);
    return result;
  }

  /// Emits `function` over the statement's operands: the first is the result.
  /// Its last parameters receive `constants`.
  template <typename Function>
  void compute(Function, std::initializer_list<uint64_t> constants = {}) {
    using Signature = Lanewise<Function>;
    emitOverOperands(vectorized<Signature::run>(), Signature::resultBits,
                     Signature::sourceBits, constants);
  }

  /// Loads and conversions may write a 64-bit register with a narrower `type`.
  /// This fills its upper half, once the lower is written.
  void extendResult(const Operand &operand, Type type);

private:
  void emitOverOperands(Handler *handler, unsigned resultBits,
                        std::span<const unsigned> sourceBits,
                        std::initializer_list<uint64_t> constants);
  Slot allocate(unsigned rows);
  Slot registerSlot(const Operand &operand, unsigned bits);
  Slot symbolSlot(std::string_view name);

  Kernel &kernel;
  const Symbols &symbols;
  std::unordered_map<uint64_t, Slot> registers, constants;
  std::unordered_map<std::string_view, Slot> specials;
  std::vector<Slot> temporaries;

  // The statement being decoded.
  const Statement *statement = nullptr;
  std::vector<std::string_view> modifiers;
  size_t nextOperand = 0, nextTemporary = 0;
};

/// Opcodes by name. Each family of instructions has a file that adds its own.
using Opcodes = std::unordered_map<std::string_view, Decoder::Opcode *>;
void addArithmeticOpcodes(Opcodes &opcodes);
void addAsyncCopyOpcodes(Opcodes &opcodes);
void addAtomicOpcodes(Opcodes &opcodes);
void addBitOpcodes(Opcodes &opcodes);
void addControlOpcodes(Opcodes &opcodes);
void addConvertOpcodes(Opcodes &opcodes);
void addLoadStoreOpcodes(Opcodes &opcodes);
void addMatrixOpcodes(Opcodes &opcodes);
void addMoveOpcodes(Opcodes &opcodes);
void addCollectiveOpcodes(Opcodes &opcodes);

/// Arithmetic on `.f32`, which hides the integer opcodes of the same names.
void addFloatOpcodes(Opcodes &opcodes);

} // namespace qfuse::ptxsim

#endif // QFUSE_TOOLS_PTXSIM_DECODER_H
