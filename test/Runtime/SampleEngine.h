// The engine that version1.qfx holds, less its cubin.

#ifndef QFUSE_TEST_RUNTIME_SAMPLEENGINE_H
#define QFUSE_TEST_RUNTIME_SAMPLEENGINE_H

#include "Bytes.h"
#include "qfuse/Runtime/Engine.h"

namespace qfuse::runtime {

/// hidden = x * w + shift, and y = hidden * w + x, where w is 1 to 6.
inline Engine sampleEngine() {
  Engine engine;
  engine.modules = {{R"(.version 7.8
.target sm_80
.address_size 64
.visible .entry multiply_add(.param .u64 d, .param .u64 a, .param .u64 b, .param .u64 c)
{
  .reg .b32 %r<3>;
  .reg .b64 %at, %d, %a, %b, %c;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %tid.x;
  mad.lo.u32 %r0, %r0, 3, %r1;
  mul.wide.u32 %at, %r0, 4;
  ld.param.u64 %a, [a]; add.u64 %a, %a, %at; ld.global.f32 %r0, [%a];
  ld.param.u64 %b, [b]; add.u64 %b, %b, %at; ld.global.f32 %r1, [%b];
  ld.param.u64 %c, [c]; add.u64 %c, %c, %at; ld.global.f32 %r2, [%c];
  fma.rn.f32 %r0, %r0, %r1, %r2;
  ld.param.u64 %d, [d]; add.u64 %d, %d, %at; st.global.f32 [%d], %r0;
  ret;
}
)"}};
  appendScalars(engine.weights, 0.F, 1.F, 2.F, 3.F, 4.F, 5.F, 6.F);
  engine.arenaBytes = 128;
  engine.inputs = {{"x", DType::F32, {2, 3}, 0},
                   {"shift", DType::F32, {2, 3}, 32}};
  engine.outputs = {{"/layer/hidden", DType::F32, {6}, 64},
                    {"ŷ", DType::F32, {2, 3}, 96}};
  auto arena = [](uint64_t offset) {
    return Argument{Argument::Buffer::Arena, offset};
  };
  Argument w{Argument::Buffer::Weights, 4};
  engine.launches = {{0,
                      "multiply_add",
                      "Mul_0 + \"Add\"\n\\é\xFF",
                      {2, 1, 1},
                      {3, 1, 1},
                      60000,
                      {arena(64), arena(0), w, arena(32)}},
                     {0,
                      "multiply_add",
                      "second",
                      {2, 1, 1},
                      {3, 1, 1},
                      16,
                      {arena(96), arena(64), w, arena(0)}}};
  return engine;
}

/// The same with arguments that name their tensors, as version4.qfx has it.
inline Engine movableEngine() {
  Engine engine = sampleEngine();
  for (Launch &launch : engine.launches)
    for (Argument &argument : launch.arguments)
      if (argument.buffer == Argument::Buffer::Arena)
        argument.tensor = argument.offset / 32 + 1;
  return engine;
}

} // namespace qfuse::runtime

#endif // QFUSE_TEST_RUNTIME_SAMPLEENGINE_H
