// Runs an engine on .npy inputs. It needs the runtime alone: no MLIR, no
// Python.

#include "Bytes.h"
#include "Message.h"
#include "NumPy.h"
#include "qfuse/Runtime/Outputs.h"

#include <charconv>
#include <getopt.h>
#include <iostream>

using namespace qfuse::runtime;

namespace {

constexpr std::string_view usage =
    "usage: qfuse-run ENGINE.qfx --input [NAME=]X.npy... -o Y.npz\n"
    "                 [--device auto|gpu|sim] [--profile P.json] [--time N]\n";

constexpr std::string_view help = R"(
Runs an engine from `qfuse compile` on a GPU or on the PTX simulator.

  -i, --input [NAME=]X.npy  an input; a sole input needs no name
  -o, --output Y.npz        where to write the outputs, one array for each name
      --device DEVICE       auto (default): a GPU if there is one, else sim
      --profile P.json      write each launch's time (gpu) or counts (sim)
      --time N              print the median GPU time of N more inferences
  -h, --help

example: qfuse-run resnet18.qfx --input image.npy -o logits.npz
)";

struct Arguments {
  std::string engine, output, profile;
  std::vector<std::string> inputs;
  Device device = Device::Auto;
  unsigned timedRuns = 0;
};

[[noreturn]] void exitWithUsage(std::string_view problem) {
  if (!problem.empty())
    std::cerr << "qfuse-run: error: " << problem << "\n";
  std::cerr << usage;
  std::exit(2);
}

unsigned parseCount(std::string_view text) {
  unsigned count = 0;
  const char *first = text.data(), *last = first + text.size();
  if (std::from_chars(first, last, count).ptr != last || count == 0)
    exitWithUsage(concat("'", text, "' is not a positive number"));
  return count;
}

Arguments parseArguments(int argc, char **argv) {
  constexpr option options[] = {{"input", required_argument, nullptr, 'i'},
                                {"output", required_argument, nullptr, 'o'},
                                {"device", required_argument, nullptr, 'd'},
                                {"profile", required_argument, nullptr, 'p'},
                                {"time", required_argument, nullptr, 't'},
                                {"help", no_argument, nullptr, 'h'},
                                {}};
  Arguments arguments;
  for (int key;
       (key = getopt_long(argc, argv, "i:o:h", options, nullptr)) != -1;) {
    switch (key) {
    case 'i':
      arguments.inputs.emplace_back(optarg);
      break;
    case 'o':
      arguments.output = optarg;
      break;
    case 'd':
      if (!parseDevice(optarg))
        exitWithUsage(concat("unknown device '", optarg, "'"));
      arguments.device = *parseDevice(optarg);
      break;
    case 'p':
      arguments.profile = optarg;
      break;
    case 't':
      arguments.timedRuns = parseCount(optarg);
      break;
    case 'h':
      std::cout << usage << help;
      std::exit(0);
    default:
      exitWithUsage("");
    }
  }
  if (optind + 1 != argc)
    exitWithUsage("expected one engine file");
  if (arguments.output.empty())
    exitWithUsage("expected -o Y.npz");
  arguments.engine = argv[optind];
  return arguments;
}

/// Splits `[NAME=]PATH`. Both a name and a path may hold an '='.
std::pair<std::string, std::string> splitInput(const std::string &text,
                                               const Engine &engine) {
  for (const Tensor &input : engine.inputs)
    if (text.starts_with(input.name + "="))
      return {input.name, text.substr(input.name.size() + 1)};
  size_t equals = text.find('=');
  if (equals == text.npos || std::filesystem::exists(text))
    return {"", text};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void run(const Arguments &arguments) {
  Engine engine = Engine::load(arguments.engine);
  std::vector<Output> arrays;
  arrays.reserve(arguments.inputs.size());
  std::vector<Input> inputs;
  std::vector<std::filesystem::path> read{arguments.engine};
  for (const std::string &text : arguments.inputs) {
    auto [name, path] = splitInput(text, engine);
    const Output &array = arrays.emplace_back(readNpy(path));
    inputs.push_back({name, array.dtype, array.shape, array.data});
    read.emplace_back(path);
  }
  Outputs files(read);
  std::filesystem::path results = files.add(arguments.output), costs;
  if (!arguments.profile.empty())
    costs = files.add(arguments.profile);

  Session session(engine, {arguments.device});
  double microseconds =
      arguments.timedRuns ? session.time(inputs, arguments.timedRuns) : 0;
  Profile profile;
  std::vector<Output> outputs =
      session.run(inputs, arguments.profile.empty() ? nullptr : &profile);
  if (!costs.empty())
    writeFile(costs, profile.toJson());
  writeNpz(results, outputs);
  files.commit();

  size_t launches = session.countLaunches(session.findPlan(inputs));
  std::cout << "Ran " << launches << (launches == 1 ? " launch" : " launches")
            << (session.simulated() ? " on the simulator (" : " on a GPU (")
            << session.deviceName() << ")\nWrote " << arguments.output << "\n";
  for (const Output &output : outputs)
    std::cout << "  " << output.name << ": " << dtypeName(output.dtype) << " "
              << listText(output.shape) << "\n";
  if (arguments.timedRuns)
    std::cout << "Median of " << arguments.timedRuns
              << " inferences: " << microseconds << " us\n";
}

} // namespace

int main(int argc, char **argv) {
  Arguments arguments = parseArguments(argc, argv);
  stopOnSignals();
  try {
    run(arguments);
    return 0;
  } catch (const std::bad_alloc &) {
    std::cerr << "qfuse-run: error: out of memory\n";
  } catch (const std::exception &error) {
    std::cerr << "qfuse-run: error: " << error.what() << "\n";
  }
  return 1;
}
