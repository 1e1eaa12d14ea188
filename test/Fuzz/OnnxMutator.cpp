// Changes a model's structure. Changing its bytes alone seldom leaves a graph.

#include "onnx-ml.pb.h"

#include <algorithm>
#include <random>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);

namespace {
struct Mutator {
  onnx::ModelProto &model;
  std::minstd_rand random;
  onnx::GraphProto &graph = *model.mutable_graph();

  /// A random element, after adding one to an empty list.
  template <typename List>
  auto &pick(List *list) {
    if (list->empty())
      list->Add();
    return (*list)[random() % list->size()];
  }

  int64_t number() {
    constexpr int64_t extremes[] = {INT32_MAX, INT32_MIN, int64_t{1} << 47,
                                    INT64_MAX, INT64_MIN};
    return random() % 6 ? static_cast<int64_t>(random() % 10) - 3
                        : extremes[random() % std::size(extremes)];
  }

  onnx::NodeProto &node() { return pick(graph.mutable_node()); }

  std::string name() {
    switch (random() % 4) {
    case 0:
      return pick(graph.mutable_input()).name();
    case 1:
      return graph.initializer().empty()
                 ? ""
                 : pick(graph.mutable_initializer()).name();
    default:
      return pick(node().mutable_output());
    }
  }

  void mutate(onnx::AttributeProto &attribute) {
    if (attribute.type() != onnx::AttributeProto::INTS)
      attribute.set_i(number());
    else if (random() % 4)
      pick(attribute.mutable_ints()) = number();
    else
      attribute.mutable_ints()->Resize(random() % 7, 1);
  }

  void mutate(onnx::TensorProto &tensor) {
    std::string &data = *tensor.mutable_raw_data();
    int64_t value = number();
    if (random() % 4 == 0)
      tensor.set_data_type(random() % onnx::TensorProto::DataType_ARRAYSIZE);
    else if (data.size() >= sizeof value)
      std::memcpy(&data[random() % (data.size() / sizeof value) * sizeof value],
                  &value, sizeof value);
    else if (!data.empty())
      data[random() % data.size()] = random();
  }

  void mutate(onnx::TypeProto::Tensor &type) {
    if (random() % 8 == 0)
      type.clear_shape();
    else if (random() % 4 == 0)
      type.set_elem_type(random() % onnx::TensorProto::DataType_ARRAYSIZE);
    else
      pick(type.mutable_shape()->mutable_dim()).set_dim_value(number());
  }

  void mutate() {
    switch (random() % 9) {
    case 0:
      pick(node().mutable_input()) = name();
      return;
    case 1:
      node().add_input(name());
      return;
    case 2:
      node().set_op_type(std::string(node().op_type()));
      return;
    case 3:
      pick(graph.mutable_output()).set_name(name());
      return;
    case 4:
      graph.add_output()->set_name(name());
      return;
    case 5:
      return pick(model.mutable_opset_import()).set_version(7 + random() % 23);
    case 6:
      return mutate(pick(node().mutable_attribute()));
    case 7:
      return mutate(pick(graph.mutable_initializer()));
    default:
      return mutate(
          *pick(graph.mutable_input()).mutable_type()->mutable_tensor_type());
    }
  }

  /// Adds the nodes of `other`, which read tensors of this model as inputs.
  void append(onnx::GraphProto other) {
    std::string suffix = std::to_string(random() % 1000), source = name();
    auto rename = [&](std::string &tensor) {
      if (std::ranges::count(other.input(), tensor,
                             &onnx::ValueInfoProto::name))
        tensor = source;
      else if (!tensor.empty())
        tensor += suffix;
    };
    for (onnx::NodeProto &added : *other.mutable_node()) {
      std::ranges::for_each(*added.mutable_input(), rename);
      std::ranges::for_each(*added.mutable_output(), rename);
    }
    for (onnx::TensorProto &tensor : *other.mutable_initializer())
      rename(*tensor.mutable_name());
    for (onnx::ValueInfoProto &output : *other.mutable_output())
      rename(*output.mutable_name());
    other.clear_input();
    graph.MergeFrom(other);
  }

  /// The size written, or 0 if it does not fit.
  size_t write(char *data, size_t maxSize) const {
    return model.SerializeToArray(data, maxSize) ? model.ByteSizeLong() : 0;
  }
};
} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  onnx::ModelProto model;
  if (seed % 4 == 0 || !model.ParseFromArray(data, size))
    return LLVMFuzzerMutate(data, size, maxSize);
  Mutator mutator{model, std::minstd_rand(seed)};
  mutator.mutate();
  return mutator.write(data, maxSize);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const char *first, size_t firstSize,
                                            const char *second,
                                            size_t secondSize, char *out,
                                            size_t maxSize, unsigned seed) {
  onnx::ModelProto model, other;
  if (!model.ParseFromArray(first, firstSize) ||
      !other.ParseFromArray(second, secondSize))
    return 0;
  Mutator mutator{model, std::minstd_rand(seed)};
  mutator.append(other.graph());
  return mutator.write(out, maxSize);
}
// NOLINTEND(readability-identifier-naming)
