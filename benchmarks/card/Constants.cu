// Measures the limits of a card that the cost model is built on. Prints one
// "name<TAB>value" line for each.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

constexpr int threads = 256, chunksPerStep = 4 * threads;

static void check(cudaError_t status) {
  if (status == cudaSuccess)
    return;
  std::fprintf(stderr, "error: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

/// The shortest kernel that depends on the one before it.
__global__ void relay(const uint4 *from, uint4 *to) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  unsigned index = blockIdx.x * threads + threadIdx.x;
  to[index] = from[(index + threads) % (gridDim.x * threads)];
}

/// Copies `steps` stages into a ring in shared memory, from a buffer of
/// `available` stages.
__global__ void stream(const uint4 *from, unsigned steps, unsigned available) {
#if __CUDA_ARCH__ >= 800
  __shared__ uint4 ring[3][chunksPerStep];
  for (unsigned step = 0; step < steps; ++step) {
    const uint4 *stage =
        from +
        size_t{(step * gridDim.x + blockIdx.x) % available} * chunksPerStep;
    for (int i = threadIdx.x; i < chunksPerStep; i += threads)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                       unsigned(__cvta_generic_to_shared(&ring[step % 3][i]))),
                   "l"(stage + i));
    asm volatile("cp.async.commit_group; cp.async.wait_group 2;");
  }
  asm volatile("cp.async.wait_all;");
#endif
}

constexpr int independentSums = 16, rounds = 2048;

/// Multiplies fragments that stay in registers.
__global__ void multiply(uint4 *data) {
#if __CUDA_ARCH__ >= 800
  uint4 a = data[threadIdx.x], b = data[threads + threadIdx.x];
  uint4 sums[independentSums] = {};
  for (int round = 0; round < rounds; ++round)
#pragma unroll
    for (uint4 &sum : sums)
      asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                   "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                   : "+r"(sum.x), "+r"(sum.y), "+r"(sum.z), "+r"(sum.w)
                   : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x),
                     "r"(b.y));
  for (uint4 sum : sums)
    a.x ^= sum.x ^ sum.y ^ sum.z ^ sum.w;
  data[2 * threads + threadIdx.x] = a;
#endif
}

/// The nanoseconds of one launch, among `count` in a graph.
template <typename Launch>
static double measure(int count, Launch launch) {
  constexpr int replays = 10;
  cudaStream_t queue;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaEvent_t begin, end;
  check(cudaStreamCreate(&queue));
  check(cudaEventCreate(&begin));
  check(cudaEventCreate(&end));
  check(cudaStreamBeginCapture(queue, cudaStreamCaptureModeGlobal));
  for (int index = 0; index < count; ++index)
    launch(queue, index);
  check(cudaStreamEndCapture(queue, &graph));
  check(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  for (int replay = -replays; replay < replays; ++replay) {
    if (replay == 0)
      check(cudaEventRecord(begin, queue));
    check(cudaGraphLaunch(executable, queue));
  }
  check(cudaEventRecord(end, queue));
  check(cudaStreamSynchronize(queue));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, begin, end));
  return milliseconds * 1e6 / replays / count;
}

int main() {
  cudaDeviceProp card;
  check(cudaGetDeviceProperties(&card, 0));
  int multiprocessors = card.multiProcessorCount;
  constexpr size_t stageBytes = chunksPerStep * sizeof(uint4);
  constexpr size_t bufferBytes = size_t{1} << 29;
  std::vector<unsigned> noise(1 << 22);
  std::generate(noise.begin(), noise.end(), std::mt19937());
  size_t noiseBytes = noise.size() * sizeof(unsigned);
  uint4 *buffer = nullptr;
  check(cudaMalloc(&buffer, bufferBytes));
  for (size_t done = 0; done < bufferBytes; done += noiseBytes)
    check(cudaMemcpy(buffer + done / sizeof(uint4), noise.data(), noiseBytes,
                     cudaMemcpyHostToDevice));
  std::printf("multiprocessors\t%d\nL2 cache, MB\t%d\n", multiprocessors,
              card.l2CacheSize >> 20);

  auto timeRelay = [&](bool startsEarly) {
    return measure(200, [&](cudaStream_t queue, int index) {
      cudaLaunchAttribute attribute{
          cudaLaunchAttributeProgrammaticStreamSerialization};
      attribute.val.programmaticStreamSerializationAllowed = startsEarly;
      cudaLaunchConfig_t config{
          dim3(multiprocessors), dim3(threads), 0, queue, &attribute, 1};
      uint4 *halves[] = {buffer, buffer + multiprocessors * threads};
      check(cudaLaunchKernelEx(&config, relay, halves[index % 2],
                               halves[1 - index % 2]));
    });
  };
  std::printf("shortest launch, ns\t%.0f\n", timeRelay(false));
  if (card.major >= 9)
    std::printf("shortest launch that starts early, ns\t%.0f\n",
                timeRelay(true));
  // The other kernels need instructions that Turing lacks.
  if (card.major < 8)
    return 0;

  auto getRate = [&](int blocks, size_t bytes) {
    constexpr int steps = 256;
    return double(blocks) * steps * stageBytes /
           measure(4, [&](cudaStream_t queue, int) {
             stream<<<blocks, threads, 0, queue>>>(buffer, steps,
                                                   bytes / stageBytes);
           });
  };
  size_t cached = card.l2CacheSize / 4;
  std::printf("L2 to one multiprocessor, GB/s\t%.0f\n", getRate(1, cached / 4));
  std::printf("L2 to all, GB/s\t%.0f\n", getRate(4 * multiprocessors, cached));
  std::printf("DRAM to all, GB/s\t%.0f\n",
              getRate(4 * multiprocessors, bufferBytes));
  double operations = 2.0 * 16 * 8 * 32 * independentSums * rounds *
                      (threads / 32) * multiprocessors;
  std::printf("int8 mma.sync, TOPS\t%.0f\n",
              operations / 1e3 / measure(4, [&](cudaStream_t queue, int) {
                multiply<<<multiprocessors, threads, 0, queue>>>(buffer);
              }));
}
