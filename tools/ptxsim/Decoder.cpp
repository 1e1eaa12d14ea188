// Dispatches a statement to its opcode, and gives its operands their slots.

#include "Decoder.h"

namespace qfuse::ptxsim {

static Decoder::Opcode *findOpcode(std::string_view name, bool onFloats) {
  static const auto [general, floatVariants] = [] {
    std::pair<Opcodes, Opcodes> tables;
    for (auto *add : {addArithmeticOpcodes, addAsyncCopyOpcodes,
                      addAtomicOpcodes, addBitOpcodes, addControlOpcodes,
                      addConvertOpcodes, addLoadStoreOpcodes, addMatrixOpcodes,
                      addMoveOpcodes, addCollectiveOpcodes})
      add(tables.first);
    addFloatOpcodes(tables.second);
    return tables;
  }();
  if (onFloats && floatVariants.contains(name))
    return floatVariants.at(name);
  return general.contains(name) ? general.at(name) : nullptr;
}

void Decoder::decode(const Statement &next) {
  statement = &next;
  nextOperand = nextTemporary = 0;
  modifiers.clear();
  std::string_view name = next.opcode;
  for (size_t dot; (dot = name.rfind('.')) != name.npos;
       name = name.substr(0, dot))
    modifiers.push_back(name.substr(dot + 1));
  std::ranges::reverse(modifiers);

  Opcode *opcode = findOpcode(
      name, std::ranges::any_of(modifiers, [](std::string_view each) {
        return each == "f32" || each == "f16x2";
      }));
  if (!opcode)
    refuse();
  size_t first = kernel.code.size();
  opcode(*this);
  if (!modifiers.empty())
    refuse(concat("modifier .", modifiers[0]));
  if (hasOperand())
    refuse("too many operands");

  kernel.code[first].counted = true;
  for (Instruction &in : std::span(kernel.code).subspan(first)) {
    in.line = next.line;
    if (next.guard) {
      in.guard = registerSlot(*next.guard, 1);
      in.guardNegated = next.guard->negated;
    }
  }
}

void Decoder::refuse(std::string_view reason) const {
  fail("kernel '", kernel.name, "', PTX line ", statement->line,
       ": unknown instruction '", statement->opcode, "'",
       reason.empty() ? "" : ": ", reason);
}

bool Decoder::take(std::string_view modifier) {
  return takeAny({modifier}).has_value();
}

std::optional<unsigned>
Decoder::takeAny(std::initializer_list<std::string_view> choices) {
  auto modifier = std::ranges::find_first_of(modifiers, choices);
  if (modifier == modifiers.end())
    return std::nullopt;
  unsigned index = std::ranges::find(choices, *modifier) - choices.begin();
  modifiers.erase(modifier);
  return index;
}

unsigned Decoder::expectAny(std::initializer_list<std::string_view> choices) {
  std::optional<unsigned> index = takeAny(choices);
  if (!index)
    refuse();
  return *index;
}

Type Decoder::takeType() {
  for (std::string_view modifier : modifiers) {
    if (std::optional<Type> type = Type::parse(modifier)) {
      take(modifier);
      return *type;
    }
  }
  refuse();
}

const Operand &Decoder::peekOperand() const {
  if (!hasOperand())
    refuse("too few operands");
  return statement->operands[nextOperand];
}

const Operand &Decoder::takeOperand() {
  const Operand &operand = peekOperand();
  ++nextOperand;
  return operand;
}

std::span<const Operand> Decoder::takeVector(size_t count) {
  const Operand &operand = takeOperand();
  std::span<const Operand> elements(&operand, 1);
  if (operand.kind == Operand::Kind::List)
    elements = operand.elements;
  if (elements.size() != count)
    refuse(concat("expected a vector of ", count));
  return elements;
}

uint32_t Decoder::takeImmediate() {
  const Operand &operand = takeOperand();
  if (operand.kind != Operand::Kind::Immediate)
    refuse("expected a constant");
  return operand.value;
}

std::pair<Slot, int32_t> Decoder::takeAddress(Space space) {
  const Operand &address = takeOperand();
  auto offset = static_cast<int64_t>(address.value);
  if (address.kind != Operand::Kind::Address || !std::in_range<int32_t>(offset))
    refuse("expected an address with a 32-bit offset");
  const Operand &base = address.elements[0];
  bool wide = space == Space::Generic || space == Space::Global;
  if (wide && base.kind == Operand::Kind::Symbol)
    refuse(concat("'", base.name, "' is not a register"));
  return {source(base, wide ? 64 : 32), offset};
}

Slot Decoder::allocate(unsigned rows) {
  kernel.slotCount += rows;
  return kernel.slotCount - rows;
}

Slot Decoder::registerSlot(const Operand &operand, unsigned bits) {
  if (operand.kind != Operand::Kind::Register)
    refuse("expected a register");
  if (bits == 64 && operand.bits != 64)
    refuse(concat(operand.name, " is not a 64-bit register"));
  auto [it, isNew] = registers.try_emplace(operand.value);
  if (isNew)
    it->second = allocate(operand.bits == 64 ? 2 : 1);
  return it->second;
}

static std::optional<Special> parseSpecial(std::string_view name) {
  using enum Special::Kind;
  if (name == "%laneid" || name == "%warpid")
    return Special{name == "%laneid" ? Lane : Warp};
  size_t axis = std::string_view("xyz").find(name.back());
  name.remove_suffix(1);
  for (auto [prefix, kind] : {std::pair{"%tid.", Thread},
                              {"%ntid.", BlockSize},
                              {"%ctaid.", Block},
                              {"%nctaid.", GridSize}})
    if (name == prefix && axis != name.npos)
      return Special{kind, static_cast<unsigned>(axis)};
  return std::nullopt;
}

Slot Decoder::symbolSlot(std::string_view name) {
  if (auto symbol = symbols.find(name); symbol != symbols.end())
    return constant(symbol->second);
  if (name == "WARP_SZ")
    return constant(warpSize);
  std::optional<Special> special = parseSpecial(name);
  if (!special)
    refuse(concat("unknown name '", name, "'"));
  auto [it, isNew] = specials.try_emplace(name);
  if (isNew)
    kernel.specials.emplace_back(it->second = allocate(2), *special);
  return it->second;
}

Slot Decoder::source(const Operand &operand, unsigned bits) {
  if (operand.kind == Operand::Kind::Immediate)
    return constant(operand.value);
  if (operand.kind == Operand::Kind::Symbol)
    return symbolSlot(operand.name);
  Slot slot = registerSlot(operand, bits);
  return operand.negated ? apply([](bool p) { return !p; }, temporary(), {slot})
                         : slot;
}

Slot Decoder::result(const Operand &operand, unsigned bits) {
  return operand.name == "_" ? temporary() : registerSlot(operand, bits);
}

Slot Decoder::constant(uint64_t value) {
  auto [it, isNew] = constants.try_emplace(value);
  if (isNew)
    kernel.constants.emplace_back(it->second = allocate(2), value);
  return it->second;
}

Slot Decoder::temporary() {
  if (nextTemporary == temporaries.size())
    temporaries.push_back(allocate(2));
  return temporaries[nextTemporary++];
}

Instruction &Decoder::emit(Handler *handler,
                           std::initializer_list<Slot> results,
                           std::initializer_list<Slot> sources) {
  Instruction &in = kernel.code.emplace_back();
  in.run = handler;
  std::ranges::copy(results, in.results.begin());
  std::ranges::copy(sources, in.sources.begin());
  return in;
}

void Decoder::emitOverOperands(Handler *handler, unsigned resultBits,
                               std::span<const unsigned> sourceBits,
                               std::initializer_list<uint64_t> values) {
  Slot target = takeResult(resultBits);
  decltype(Instruction::sources) sources{};
  size_t count = 0;
  for (unsigned bits : sourceBits.first(sourceBits.size() - values.size()))
    sources[count++] = takeSource(bits);
  for (uint64_t value : values)
    sources[count++] = constant(value);
  emit(handler, {target}).sources = sources;
}

void Decoder::extendResult(const Operand &operand, Type type) {
  if (operand.bits != 64 || type.bits == 64)
    return;
  Slot low = result(operand);
  apply([](int32_t value, bool isSigned) { return isSigned ? value >> 31 : 0; },
        low + 1, {low, constant(type.isSigned())});
}

} // namespace qfuse::ptxsim
