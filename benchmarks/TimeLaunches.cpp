// Times each launch of some engines on a GPU, without the cost of events.

#include "qfuse/Runtime/Session.h"

#include <algorithm>
#include <iostream>

using namespace qfuse::runtime;

static void timeEngine(const char *path) {
  Engine engine = Engine::load(path);
  std::vector<double> times = Session(engine, {Device::Gpu}).timeLaunches();
  for (size_t i = 0; i < times.size(); ++i)
    std::cout << path << '\t' << engine.launches[i].kernel << '\t'
              << engine.launches[i].grid[0] << '\t' << times[i] << '\n';
}

int main(int argc, char **argv) {
  if (argc < 2) {
    std::cerr << "usage: time-launches ENGINE.qfx...\n";
    return 2;
  }
  try {
    std::cout << "engine\tkernel\tblocks\tmicroseconds\n";
    std::for_each(argv + 1, argv + argc, timeEngine);
  } catch (const Error &error) {
    std::cerr << "time-launches: error: " << error.what() << '\n';
    return 1;
  }
}
