// Histograms and range searches on the CPU and on a GPU.

#include "Bindings.h"
#include "qfuse/Calibration/Statistics.h"
#include "qfuse/Numerics/Calibrators.h"
#include "qfuse/Target/CUDA/DeviceCalibrator.h"

#include <mutex>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace qfuse;
using numerics::Calibrator;
using numerics::Histogram;
using runtime::Error;

template <typename Element>
using Vector =
    nb::ndarray<const Element, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

static Calibrator parse(const std::string &name) {
  if (std::optional<Calibrator> calibrator = Calibrator::parse(name))
    return *calibrator;
  throw Error("there is no calibrator '" + name + "'; there are " +
              std::string(Calibrator::names));
}

/// Never destroyed, since the driver may be gone by then.
static auto onDevice(auto use) {
  static auto *calibrator = new DeviceCalibrator();
  static std::mutex mutex;
  nb::gil_scoped_release unlocked;
  std::scoped_lock lock(mutex);
  return use(*calibrator);
}

static double searchRange(const Vector<uint64_t> &counts, double limit,
                          const std::string &method) {
  return parse(method).findLimit({counts.data(), counts.size()}, limit);
}

static size_t searchOnDevice(uint64_t address, size_t bins,
                             const std::string &method) {
  if (parse(method).method != Calibrator::Entropy)
    throw Error("only the entropy search runs on a GPU; copy the counts over");
  return onDevice([&](DeviceCalibrator &device) {
    return device.searchEntropy(address, bins);
  });
}

/// Counts apart and then merges under the lock, so threads may share `self`.
static void add(Histogram &self, const Vector<float> &values) {
  Histogram own;
  {
    nb::gil_scoped_release unlocked;
    own.add({values.data(), values.size()});
  }
  self.merge(std::move(own));
}

static void addOnDevice(Histogram &self, uint64_t address, size_t size) {
  self.merge(onDevice(
      [&](DeviceCalibrator &device) { return device.count(address, size); }));
}

static std::pair<float, float>
chooseRange(const Histogram &self, const std::string &method, bool symmetric) {
  Calibrator calibrator = parse(method);
  if (self.getCount() == self.zeros)
    return {0, 0};
  auto [low, high] =
      calibrator.choose(self, {8, symmetric}, symmetric).getRange();
  return {symmetric ? -high : low, high};
}

static std::string
toStatistics(const std::map<std::string, Histogram> &histograms) {
  Statistics statistics;
  for (const auto &[id, histogram] : histograms)
    statistics.tensors[id].histogram = histogram;
  return statistics.toJson();
}

static void unpickle(Histogram *place, const std::string &text) {
  llvm::Expected<llvm::json::Value> value = llvm::json::parse(text);
  llvm::Expected<Statistics> read =
      value ? Statistics::fromJson(*value) : value.takeError();
  if (!read)
    throw Error(toString(read.takeError()));
  new (place) Histogram(read->tensors[""].histogram);
}

void qfuse::bindCalibration(nb::module_ &module) {
  module.def("to_statistics", toStatistics);
  module.def("search_range", searchRange,
             nb::call_guard<nb::gil_scoped_release>());
  module.def("search_on_device", searchOnDevice);
  nb::class_<Histogram>(module, "Histogram")
      .def(nb::init<>())
      .def("add", add)
      .def("add_on_device", addOnDevice)
      .def("merge", &Histogram::merge)
      .def("choose_range", chooseRange)
      .def("magnitudes", &Histogram::getMagnitudes)
      .def("width", &Histogram::getWidth)
      .def("__getstate__",
           [](const Histogram &self) { return toStatistics({{"", self}}); })
      .def("__setstate__", unpickle)
      .def_ro("non_finite", &Histogram::nonFinite);
}
