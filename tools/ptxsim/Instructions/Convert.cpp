// `cvt` between integers and f32, and between floats. Integers go by way
// of a 64-bit temporary.

#include "Float.h"
#include "Float8.h"

#include <cmath>
#include <limits>

namespace qfuse::ptxsim {
namespace {

template <typename Body>
void withAnyInteger(Decoder &d, Type type, Body body) {
  d.withType<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t,
             int64_t>(type, body);
}

template <typename T>
T saturate(int64_t value) {
  using Limits = std::numeric_limits<T>;
  return std::cmp_less(value, Limits::min())      ? Limits::min()
         : std::cmp_greater(value, Limits::max()) ? Limits::max()
                                                  : static_cast<T>(value);
}

void integerToInteger(Decoder &d, Slot result, Type to, Type from) {
  bool saturates = d.take("sat");
  Slot source = d.takeSource(from.bits), wide = d.temporary();
  withAnyInteger(d, from, [&]<typename T>() {
    d.apply([](T a) { return static_cast<int64_t>(+a); }, wide, {source});
  });
  if (saturates && from.bits == 64 && !from.isSigned())
    d.apply([](int64_t a) { return a < 0 ? INT64_MAX : a; }, wide, {wide});
  withAnyInteger(d, to, [&]<typename T>() {
    if (saturates)
      d.apply([](int64_t a) { return saturate<T>(a); }, result, {wide});
    else
      d.apply([](T a) { return a; }, result, {wide});
  });
}

void integerToFloat(Decoder &d, Slot result, Type from) {
  d.expect("rn");
  Slot source = d.takeSource(from.bits);
  withAnyInteger(d, from, [&]<typename T>() {
    d.apply([](T a) { return static_cast<float>(a); }, result, {source});
  });
  finishFloat(d, result, d.take("ftz"));
}

/// Rounds to a whole f32 as the statement says. Returns false if it does not
/// say.
bool roundToWhole(Decoder &d, Slot result, Slot source) {
  if (d.take("rni"))
    d.apply([](float a) { return std::rint(a); }, result, {source});
  else if (d.take("rzi"))
    d.apply([](float a) { return std::trunc(a); }, result, {source});
  else if (d.take("rmi"))
    d.apply([](float a) { return std::floor(a); }, result, {source});
  else if (d.take("rpi"))
    d.apply([](float a) { return std::ceil(a); }, result, {source});
  else
    return false;
  return true;
}

/// Saturates with or without `.sat`.
void floatToInteger(Decoder &d, Slot result, Type to) {
  d.take("sat");
  Slot whole = d.temporary();
  if (!roundToWhole(d, whole, takeFloat(d, d.take("ftz"))))
    d.refuse();
  withAnyInteger(d, to, [&]<typename T>() {
    auto convert = [](float a) -> T {
      using Limits = std::numeric_limits<T>;
      if (std::isnan(a))
        return sizeof(T) == 8 ? static_cast<T>(INT64_MIN) : 0;
      return a <= static_cast<float>(Limits::min())   ? Limits::min()
             : a >= static_cast<float>(Limits::max()) ? Limits::max()
                                                      : static_cast<T>(a);
    };
    d.apply(convert, result, {whole});
  });
}

void floatToFloat(Decoder &d, Slot result) {
  Slot source = takeFloat(d, d.take("ftz"));
  if (!roundToWhole(d, result, source))
    d.apply([](uint32_t a) { return a; }, result, {source});
  finishFloat(d, result, false);
}

void pack(Decoder &d, Type to) {
  d.expect("sat");
  d.expect("s32");
  d.withType<uint8_t, int8_t, uint16_t, int16_t>(to, [&]<typename T>() {
    auto function = [](int32_t a, int32_t b, uint32_t rest) {
      using Field = std::make_unsigned_t<T>;
      for (int32_t value : {a, b})
        rest = rest << sizeof(T) * 8 | static_cast<Field>(saturate<T>(value));
      return rest;
    };
    if (sizeof(T) == 2)
      return d.compute(function, {0});
    d.expect("b32");
    d.compute(function);
  });
}

void convertHalf(Decoder &d, Type to, Type from) {
  Slot result = d.takeResult(to.bits), source = d.takeSource(from.bits);
  if (from.bits == 16) {
    d.apply([](uint16_t a) { return fromHalf(a); }, result, {source});
    return;
  }
  d.expect("rn");
  d.apply([](float a) { return toHalf(a); }, result, {source});
}

/// The first source goes to the upper half.
void packHalves(Decoder &d) {
  d.expect("f32");
  d.compute([](float high, float low) {
    return uint32_t{toHalf(high)} << 16 | toHalf(low);
  });
}

/// From two f32, of which the first goes to the upper byte, or to two halves.
template <Float8Format Format>
void convertFloat8(Decoder &d) {
  using Codec = Float8<Format>;
  if (d.take("f16x2"))
    return d.compute([](uint16_t pair) {
      return uint32_t{toHalf(Codec::decode(pair >> 8))} << 16 |
             toHalf(Codec::decode(pair));
    });
  d.expect("satfinite");
  d.expect("f32");
  d.compute([](float high, float low) -> uint16_t {
    return Codec::encode(high) << 8 | Codec::encode(low);
  });
}

void convert(Decoder &d) {
  if (std::optional format = d.takeAny({"e4m3x2", "e5m2x2"})) {
    d.expect("rn");
    return *format == E4M3 ? convertFloat8<E4M3>(d) : convertFloat8<E5M2>(d);
  }
  if (d.take("f16x2")) {
    d.expect("rn");
    return packHalves(d);
  }
  Type to = d.takeType();
  if (d.take("pack"))
    return pack(d, to);
  Type from = d.takeType();
  if (to.isFloat() && from.isFloat() && to.bits + from.bits == 48)
    return convertHalf(d, to, from);
  for (Type type : {to, from})
    if (type.isFloat() && type.bits != 32)
      d.refuse();
  const Operand &target = d.takeOperand();
  Slot result = d.result(target, to.bits);
  if (to.isFloat())
    from.isFloat() ? floatToFloat(d, result) : integerToFloat(d, result, from);
  else if (from.isFloat())
    floatToInteger(d, result, to);
  else
    integerToInteger(d, result, to, from);
  d.extendResult(target, to);
}

} // namespace

void addConvertOpcodes(Opcodes &opcodes) { opcodes["cvt"] = convert; }

} // namespace qfuse::ptxsim
