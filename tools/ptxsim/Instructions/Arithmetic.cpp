// Integer arithmetic.

#include "Decoder.h"

namespace qfuse::ptxsim {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

/// The type of `T`'s sign that holds a product of two `T`.
template <typename T>
using Product =
    std::conditional_t<std::is_signed_v<T>,
                       std::conditional_t<sizeof(T) == 8, Int128, int64_t>,
                       std::conditional_t<sizeof(T) == 8, Uint128, uint64_t>>;

template <typename T>
T wrappingNegate(T a) {
  return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(a));
}

Type takeIntegerType(Decoder &d) {
  Type type = d.takeType();
  if (type.kind != Type::Kind::Signed && type.kind != Type::Kind::Unsigned)
    d.refuse();
  return type;
}

template <bool Subtract>
void add(Decoder &d) {
  d.withWord(takeIntegerType(d), [&]<typename T>() {
    d.compute([](T a, T b) -> T { return Subtract ? a - b : a + b; });
  });
}

/// `mul` is `mad` with an addend of 0.
template <bool HasAddend>
void multiply(Decoder &d) {
  auto emit = [&](auto function) {
    HasAddend ? d.compute(function) : d.compute(function, {0});
  };
  Type type = takeIntegerType(d);
  if (d.take("lo")) {
    d.withWord(type, [&]<typename T>() {
      emit([](T a, T b, T c) -> T { return a * b + c; });
    });
  } else if (d.take("hi")) {
    d.withInteger(type, [&]<typename T>() {
      emit([](T a, T b, T c) -> T {
        return (Product<T>{a} * b >> sizeof(T) * 8) + c;
      });
    });
  } else {
    d.expect("wide");
    d.withType<uint16_t, int16_t, uint32_t, int32_t>(type, [&]<typename T>() {
      using Wide = std::conditional_t<sizeof(T) == 4, uint64_t, uint32_t>;
      emit(
          [](T a, T b, Wide c) -> Wide { return Wide(Product<T>{a} * b) + c; });
    });
  }
}

/// PTX leaves division by zero unspecified. Here it gives all ones.
template <bool Remainder>
void divide(Decoder &d) {
  d.withInteger(d.takeType(), [&]<typename T>() {
    d.compute([](T a, T b) -> T {
      if (b == 0)
        return static_cast<T>(-1);
      if (std::is_signed_v<T> && b == static_cast<T>(-1))
        return Remainder ? 0 : wrappingNegate(a);
      return Remainder ? a % b : a / b;
    });
  });
}

template <bool Max>
void extremum(Decoder &d) {
  d.withInteger(d.takeType(), [&]<typename T>() {
    d.compute([](T a, T b) -> T { return (a > b) == Max ? a : b; });
  });
}

template <bool OnlyIfNegative>
void negate(Decoder &d) {
  if (d.take("f16"))
    return d.compute([](uint16_t a) -> uint16_t {
      return OnlyIfNegative ? a & 0x7FFF : a ^ 0x8000;
    });
  d.withType<int16_t, int32_t, int64_t>(d.takeType(), [&]<typename T>() {
    d.compute([](T a) -> T {
      return OnlyIfNegative && a >= 0 ? a : wrappingNegate(a);
    });
  });
}

/// Byte `index` of a word, extended as `T` is signed or not.
template <typename T>
int32_t byteOf(T word, unsigned index) {
  return static_cast<T>(static_cast<uint32_t>(word) << (24 - 8 * index)) >> 24;
}

void dp4a(Decoder &d) {
  Type aType = d.takeType(), bType = d.takeType();
  d.withType<uint32_t, int32_t>(aType, [&]<typename A>() {
    d.withType<uint32_t, int32_t>(bType, [&]<typename B>() {
      d.compute([](A a, B b, uint32_t sum) {
        for (unsigned i = 0; i < 4; ++i)
          sum += byteOf(a, i) * byteOf(b, i);
        return sum;
      });
    });
  });
}

/// Only the plain form, in which all types agree and no byte is selected.
template <bool Max>
void byteExtremum(Decoder &d) {
  Type type = d.takeType();
  for (int operand = 0; operand < 2; ++operand)
    d.expect(type.isSigned() ? "s32" : "u32");
  d.withType<uint32_t, int32_t>(type, [&]<typename T>() {
    d.compute([](T a, T b, T) {
      uint32_t result = 0;
      for (unsigned i = 0; i < 4; ++i)
        result |= ((byteOf(a, i) > byteOf(b, i)) == Max ? a : b) & 0xFFU
                                                                       << 8 * i;
      return result;
    });
  });
}

} // namespace

void addArithmeticOpcodes(Opcodes &opcodes) {
  opcodes.insert({
      {"abs", negate<true>},
      {"add", add<false>},
      {"div", divide<false>},
      {"dp4a", dp4a},
      {"mad", multiply<true>},
      {"max", extremum<true>},
      {"min", extremum<false>},
      {"mul", multiply<false>},
      {"neg", negate<false>},
      {"rem", divide<true>},
      {"sub", add<true>},
      {"vmax4", byteExtremum<true>},
      {"vmin4", byteExtremum<false>},
  });
}

} // namespace qfuse::ptxsim
