// Arithmetic on f32, and a little on pairs of halves.
//
// An `.approx` instruction gives the host's result, which is within the error
// that PTX allows but need not have a GPU's last bits.

#include "Float.h"

#include <cfenv>
#include <cmath>
#include <functional>

namespace qfuse::ptxsim {

static void flushInto(Decoder &d, Slot result, Slot source) {
  d.apply([](uint32_t a) { return a & 0x7F800000 ? a : a & 0x80000000; },
          result, {source});
}

Slot takeFloat(Decoder &d, bool flush) {
  Slot source = d.takeSource();
  if (!flush)
    return source;
  Slot flushed = d.temporary();
  flushInto(d, flushed, source);
  return flushed;
}

void finishFloat(Decoder &d, Slot result, bool flush) {
  if (flush)
    flushInto(d, result, result);
  if (d.take("sat"))
    d.apply([](float a) { return a > 0 ? std::min(a, 1.0F) : 0.0F; }, result,
            {result});
}

namespace {

/// Emits `function` over the statement's operands.
template <typename Function>
void computeFloat(Decoder &d, Function function) {
  d.expect("f32");
  bool flush = d.take("ftz");
  Slot result = d.takeResult();
  std::array<Slot, 3> sources{};
  for (size_t i = 0; i < Lanewise<Function>::sourceBits.size(); ++i)
    sources[i] = takeFloat(d, flush);
  d.apply(function, result, {sources[0], sources[1], sources[2]});
  finishFloat(d, result, flush);
}

/// Without `.rn`, ptxas may fuse a multiply and an add. They stay apart here.
template <typename Operation>
void rounded(Decoder &d) {
  d.take("rn");
  if (!d.take("f16x2"))
    return computeFloat(d, [](float a, float b) { return Operation()(a, b); });
  // An f32 has so many more bits that rounding twice changes nothing.
  d.compute([](uint32_t a, uint32_t b) {
    auto compute = [](uint16_t x, uint16_t y) -> uint32_t {
      return toHalf(Operation()(fromHalf(x), fromHalf(y)));
    };
    return compute(a >> 16, b >> 16) << 16 | compute(a, b);
  });
}

template <int Rounding>
void directedFma(Decoder &d) {
  computeFloat(d, [](float a, float b, float c) -> float {
    // `volatile` keeps the arithmetic between the two changes of mode.
    std::fesetround(Rounding);
    volatile float value = a;
    value = std::fma(value, b, c);
    std::fesetround(FE_TONEAREST);
    return value;
  });
}

void fusedMultiplyAdd(Decoder &d) {
  if (d.take("rn"))
    return computeFloat(
        d, [](float a, float b, float c) { return std::fma(a, b, c); });
  constexpr std::array variants = {directedFma<FE_TOWARDZERO>,
                                   directedFma<FE_DOWNWARD>,
                                   directedFma<FE_UPWARD>};
  variants[d.expectAny({"rz", "rm", "rp"})](d);
}

void divide(Decoder &d) {
  d.expectAny({"rn", "approx", "full"});
  computeFloat(d, [](float a, float b) { return a / b; });
}

/// -0 is below +0. A NaN loses to a number, except under `.NaN`.
template <bool Max>
void extremum(Decoder &d) {
  static constexpr auto pick = [](float a, float b) {
    bool aIsAbove = a > b || (a == b && std::signbit(b));
    return aIsAbove == Max ? a : b;
  };
  if (d.take("NaN"))
    computeFloat(d, [](float a, float b) {
      return std::isunordered(a, b) ? a + b : pick(a, b);
    });
  else
    computeFloat(d, [](float a, float b) {
      return std::isnan(a) ? b : std::isnan(b) ? a : pick(a, b);
    });
}

/// An instruction that is `.approx`, or also `.rn` if the host's `Function` is.
template <auto Function, bool CorrectlyRounded = false>
void approximate(Decoder &d) {
  if (!(CorrectlyRounded && d.take("rn")))
    d.expect("approx");
  computeFloat(d, Function);
}

template <auto Function>
void exact(Decoder &d) {
  computeFloat(d, Function);
}

} // namespace

void addFloatOpcodes(Opcodes &opcodes) {
  opcodes.insert({
      {"abs", exact<[](float a) { return std::abs(a); }>},
      {"add", rounded<std::plus<>>},
      {"copysign", exact<[](float a, float b) { return std::copysign(b, a); }>},
      {"cos", approximate<[](float a) { return std::cos(a); }>},
      {"div", divide},
      {"ex2", approximate<[](float a) { return std::exp2(a); }>},
      {"fma", fusedMultiplyAdd},
      {"lg2", approximate<[](float a) { return std::log2(a); }>},
      {"max", extremum<true>},
      {"min", extremum<false>},
      {"mul", rounded<std::multiplies<>>},
      {"neg", exact<[](float a) { return -a; }>},
      {"rcp", approximate<[](float a) { return 1 / a; }, true>},
      {"rsqrt", approximate<[](float a) { return 1 / std::sqrt(a); }>},
      {"sin", approximate<[](float a) { return std::sin(a); }>},
      {"sqrt", approximate<[](float a) { return std::sqrt(a); }, true>},
      {"sub", rounded<std::minus<>>},
      {"tanh", approximate<[](float a) { return std::tanh(a); }>},
  });
}

} // namespace qfuse::ptxsim
