// Cutting runs into aligned accesses, and packing bytes into words.

#include "Accessor.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qfuse/Kernel/IR/Ops.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

Accessor::Accessor(Emitter &emitter, const View &view, unsigned axis,
                   int64_t columns)
    : emitter(emitter), view(view), axis(axis),
      overhangs(columns > view.padded[axis]),
      pointer(emitter.addParameter(view)) {}

Int Accessor::getRowOffset(Int row) const {
  SmallVector<Dimension> dimensions;
  for (unsigned other : llvm::seq(view.getRank()))
    if (other != axis)
      dimensions.push_back({view.shape[other], view.strides[other]});
  return getOffset(row, dimensions);
}

/// Adds the constant part last, where it becomes an immediate.
Value Accessor::getAddress(Int rowOffset, Int column, int64_t further) const {
  int64_t stride = view.strides[axis], bytes = view.getElementBytes();
  Value start = emitter.advance(pointer, (rowOffset + column * stride) * bytes);
  return emitter.advance(start, further * stride * bytes);
}

Values Accessor::fetchPiece(Value address, int64_t count) const {
  if (view.getElementBytes() >= 4)
    return emitter.load(address, kernel::getScalarType(view.element), count);
  if (view.getElementBytes() == 2)
    return emitter.load(address, emitter.getI16Type(), count);
  int64_t wordBytes = std::min<int64_t>(count, 4);
  return emitter.load(address, emitter.getIntegerType(wordBytes * 8),
                      count / wordBytes);
}

Values Accessor::fetch(Int rowOffset, Int column, int64_t width) const {
  if (view.strides[axis] == 0)
    return fetchPiece(getAddress(rowOffset, 0, 0), 1);
  int64_t piece = view.getAccessWidth(axis, width), padded = view.padded[axis];
  Values fetched;
  for (int64_t i = 0; i < std::min(width, padded); i += piece) {
    Value address =
        overhangs ? getAddress(rowOffset, min(column + i, padded - piece), 0)
                  : getAddress(rowOffset, column, i);
    fetched.append(fetchPiece(address, piece));
  }
  return fetched;
}

Int cuda::getByte(Int word, int64_t index, bool isSigned) {
  return isSigned ? word << (24 - 8 * index) >> 24 : word >> 8 * index & 0xFF;
}

/// The float in the low byte of `word`.
static Value unpackFloat8(Emitter &emitter, Int word, Type element) {
  auto getLow = [&](Value whole) -> Value {
    return arith::TruncIOp::create(emitter, emitter.getI16Type(), whole);
  };
  Value halves = emitter.instruction(
      ("cvt.rn.f16x2." + getFloat8Name(element) + "x2").str(),
      emitter.getI32Type(), getLow(word.materialize(emitter)));
  return emitter.instruction("cvt.f32.f16", emitter.getF32Type(),
                             getLow(halves));
}

static Value packFloat8(Emitter &emitter, ArrayRef<Value> floats,
                        Type element) {
  Int word;
  for (size_t low = 0; low < floats.size(); low += 2) {
    Value pair = emitter.instruction(
        ("cvt.rn.satfinite." + getFloat8Name(element) + "x2.f32").str(),
        emitter.getI16Type(),
        {floats[std::min(low + 1, floats.size() - 1)], floats[low]});
    word =
        word | Int(emitter,
                   arith::ExtUIOp::create(emitter, emitter.getI32Type(), pair))
                   << 8 * low;
  }
  return word.materialize(emitter);
}

Values Accessor::unpack(ArrayRef<Value> fetched, int64_t width) const {
  Values run;
  for (Value value : fetched) {
    if (view.element.isInteger(16)) {
      Type word = emitter.getI32Type();
      run.push_back(
          view.element.isUnsignedInteger()
              ? arith::ExtUIOp::create(emitter, word, value).getResult()
              : arith::ExtSIOp::create(emitter, word, value));
      continue;
    }
    if (view.getElementBytes() > 1) {
      // LLVM would narrow the arithmetic after an extension to halves again.
      if (view.element.isF16())
        value = emitter.instruction("cvt.f32.f16", emitter.getF32Type(), value);
      run.push_back(value);
      continue;
    }
    int64_t bytes = value.getType().getIntOrFloatBitWidth() / 8;
    if (bytes < 4)
      value = arith::ExtUIOp::create(emitter, emitter.getI32Type(), value);
    Int word(emitter, value);
    if (isa<FloatType>(view.element)) {
      for (int64_t i : llvm::seq(bytes))
        run.push_back(unpackFloat8(emitter, word >> 8 * i, view.element));
      continue;
    }
    bool isSigned = kernel::getStorage(view.element).isSigned;
    for (int64_t i : llvm::seq(bytes))
      run.push_back(getByte(word, i, isSigned).materialize(emitter));
  }
  run.resize(width, Value(run.back()));
  return run;
}

Value cuda::packBytes(Emitter &emitter, ArrayRef<Value> codes, Type element) {
  if (isa<FloatType>(element))
    return packFloat8(emitter, codes, element);
  // Shifts a word left by 16 bits and puts two saturated bytes below it.
  StringRef pack = kernel::getStorage(element).isSigned
                       ? "cvt.pack.sat.s8.s32.b32"
                       : "cvt.pack.sat.u8.s32.b32";
  Value word = emitter.getInt(0);
  for (int64_t low = (codes.size() - 1) / 2 * 2; low >= 0; low -= 2)
    word = emitter.instruction(
        pack, emitter.getI32Type(),
        {codes[std::min<size_t>(low + 1, codes.size() - 1)], codes[low], word});
  return word;
}

Value cuda::packHalves(Emitter &emitter, ArrayRef<Value> floats) {
  // As a vector, both take one instruction from sm_80 on.
  Value pair =
      LLVM::PoisonOp::create(emitter, VectorType::get(2, emitter.getF32Type()));
  for (auto [index, value] :
       llvm::enumerate(std::array{floats.front(), floats.back()}))
    pair = LLVM::InsertElementOp::create(emitter, pair, value,
                                         emitter.getInt(index));
  pair = LLVM::FPTruncOp::create(
      emitter, VectorType::get(2, emitter.getF16Type()), pair);
  return LLVM::BitcastOp::create(emitter, emitter.getI32Type(), pair);
}

void Accessor::storePiece(Value address, ArrayRef<Value> piece,
                          Value condition) const {
  int64_t size = view.getElementBytes();
  if (size == 4)
    return emitter.store(address, piece, condition);
  Values words;
  if (size == 8) {
    for (Value whole : piece) {
      Value high = arith::ShRUIOp::create(
          emitter, whole, emitter.getConstant(emitter.getI64IntegerAttr(32)));
      for (Value half : {whole, high})
        words.push_back(
            arith::TruncIOp::create(emitter, emitter.getI32Type(), half));
    }
    return emitter.store(address, words, condition);
  }
  auto pack = [&](ArrayRef<Value> part) {
    if (size == 1)
      return packBytes(emitter, part, view.element);
    if (view.element.isF16())
      return packHalves(emitter, part);
    return ((Int(emitter, part.front()) & 0xFFFF) | Int(emitter, part.back())
                                                        << 16)
        .materialize(emitter);
  };
  int64_t perWord = std::min<int64_t>(piece.size(), 4 / size);
  for (; !piece.empty(); piece = piece.drop_front(perWord))
    words.push_back(pack(piece.take_front(perWord)));
  emitter.store(address, words, condition, perWord * size);
}

void Accessor::store(Int rowOffset, Int column, ArrayRef<Value> run,
                     Value condition) const {
  int64_t width = run.size(), padded = view.padded[axis];
  int64_t piece = view.getAccessWidth(axis, width);
  for (int64_t i = 0; i < std::min(width, padded); i += piece) {
    Value inside = overhangs ? emitter.isBelow(column, padded - i) : Value();
    Value address = getAddress(rowOffset, column, i);
    storePiece(address, run.slice(i, piece), emitter.both(condition, inside));
  }
}
