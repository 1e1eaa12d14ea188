// The frame that turns a snippet into a kernel.

#include "Simulator.h"

#include "Bytes.h"

namespace qfuse::runtime {

static cuda::CudaDriver openDriver() {
  bool onGpu = std::getenv("PTXSIM_TESTS_ON_GPU");
  return cuda::CudaDriver::open(
      {onGpu ? Device::Gpu : Device::Simulator, PTXSIM_PATH});
}

Simulator::Simulator() : context(openDriver()), scope(context) {}

Counters Simulator::launch(const std::string &ptx, const Launch &launch,
                           const std::vector<cuda::DevicePointer> &parameters) {
  cuda::FunctionHandle function =
      context.function(context.load({ptx}, 80), launch.kernel);
  return context.measure({launch, function, parameters})
      .counters.value_or(Counters());
}

std::string compiledPtx(const std::string &name) {
  auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return std::string(asText(readFile(folder / name)));
}

static Snippet::Result runInFrame(const Snippet &snippet,
                                  const std::string &lines) {
  constexpr std::string_view before =
      ".version 7.8 .target sm_80 .address_size 64 "
      ".extern .shared .align 16 .b8 buffer[]; "
      ".visible .entry snippet(.param .u64 .ptr .global .align 16 out, "
      ".param .u64 in, .param .u64 unwritten) .maxntid 128, 1, 1 { "
      ".reg .b32 %t, %s, %own, %d, %a, %b, %c, %r<16>; .reg .b16 %h<4>; "
      ".reg .b64 %out, %in, %unwritten, %rd<4>; .reg .pred %p, %q; "
      "ld.param.b64 %out, [out]; ld.param.b64 %in, [in]; "
      "ld.param.b64 %unwritten, [unwritten]; mov.u32 %t, %tid.x; "
      "mov.b32 %s, buffer; mad.lo.u32 %own, %t, 16, %s; mov.b32 %d, 0;\n";
  constexpr std::string_view after =
      "\nmov.u32 %a, %ctaid.x; mov.u32 %b, %ntid.x; mad.lo.u32 %a, %a, %b, %t; "
      "mad.wide.u32 %out, %a, 4, %out; st.global.b32 [%out], %d; ret; }";
  Simulator simulator;
  std::vector<uint32_t> zeros(snippet.threads * snippet.blocks);
  cuda::DevicePointer out = simulator.upload(zeros);
  Counters counters = simulator.launch(
      concat(before, lines, after),
      {0,
       "snippet",
       "",
       {snippet.blocks, 1, 1},
       {snippet.threads, 1, 1},
       4096,
       {},
       snippet.startsEarly},
      {out, simulator.upload(snippet.input), simulator.allocate(256)});
  return {simulator.download<uint32_t>(out, zeros.size()), counters};
}

Snippet::Result Snippet::run() const {
  Result result = runInFrame(*this, lines);
  Counters frame = runInFrame({"", threads, blocks}, "").counters;
  for (auto field : {&Counters::instructions, &Counters::globalBytes,
                     &Counters::globalSectors, &Counters::usedBytes})
    result.counters.*field -= frame.*field;
  return result;
}

} // namespace qfuse::runtime
