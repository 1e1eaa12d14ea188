// Most new versions of an op only add types, or attributes whose defaults keep
// the old meaning. `steps` lists all the others, except OneHot: opset 11 gave
// its negative indices the meaning that they always had in ONNX Runtime.

#include "RaiseOpset.h"

#include "Target/ONNX/Proto/Subgraphs.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

using Nodes = google::protobuf::RepeatedPtrField<NodeProto>;

namespace {
/// What is known of the tensors that a list of nodes can read.
struct Scope {
  FactFinder find;
  /// float32, unless the model has floats of another type anywhere.
  DataType soleFloatType;
  StringSet<> read;
  /// Short lists of floats, such as the scales of a Resize.
  StringMap<SmallVector<float>> lists;

  void note(StringRef name, const TensorProto &tensor);
};

/// One node, and the nodes that it needs around it in the later opset.
class Edit {
public:
  Edit(NodeProto &node, const Scope &scope, int64_t target)
      : node(node), scope(scope), target(target) {}

  int64_t getInt(StringRef name, int64_t otherwise) {
    const AttributeProto *found = find(name);
    return found ? found->i() : otherwise;
  }
  StringRef getString(StringRef name, StringRef otherwise) {
    const AttributeProto *found = find(name);
    return found ? StringRef(found->s()) : otherwise;
  }
  /// Removes an attribute, and returns it.
  std::optional<AttributeProto> take(StringRef name);
  void set(const char *name, auto value) {
    take(name);
    addAttribute(node, name, value);
  }
  /// Makes an input of an attribute, if the node has it.
  void moveToInput(StringRef name, int input);
  void setInput(int input, const std::string &name);

  /// These add a node before this one, and return the name of its result.
  std::string add(StringRef role, StringRef opType,
                  ArrayRef<std::string> inputs);
  std::string add(StringRef role, const Tensor &constant);
  std::string makeName(StringRef role) const;

  NodeProto &node;
  const Scope &scope;
  int64_t target;
  std::vector<NodeProto> before, after;
  /// Why the node cannot be raised.
  std::string fault;

private:
  const AttributeProto *find(StringRef name);
};

struct Step {
  /// The opset that changed the ops.
  int64_t opset;
  StringLiteral opTypes;
  void (*apply)(Edit &);
};
} // namespace

void Scope::note(StringRef name, const TensorProto &tensor) {
  if (tensor.data_type() != TensorProto::FLOAT || tensor.dims_size() != 1 ||
      tensor.dims(0) > maxRank)
    return;
  TensorProto copy = tensor;
  if (std::optional<Tensor> list = expectedToOptional(Tensor::take(copy)))
    for (size_t index : seq(list->size()))
      lists[name].push_back(list->getFloat(index));
}

const AttributeProto *Edit::find(StringRef name) {
  const AttributeProto *found = Node(node, target).find(name);
  if (found && !found->ref_attr_name().empty())
    fault = "its attribute '" + name.str() + "' is a parameter of its function";
  return found;
}

std::optional<AttributeProto> Edit::take(StringRef name) {
  const AttributeProto *found = find(name);
  if (!found)
    return std::nullopt;
  AttributeProto taken = *found;
  auto &attributes = *node.mutable_attribute();
  attributes.erase(find_if(
      attributes, [&](const AttributeProto &each) { return &each == found; }));
  return taken;
}

void Edit::setInput(int input, const std::string &name) {
  while (node.input_size() <= input)
    node.add_input();
  node.set_input(input, name);
}

void Edit::moveToInput(StringRef name, int input) {
  std::optional<AttributeProto> moved = take(name);
  if (!moved)
    return;
  Shape ints(moved->ints().begin(), moved->ints().end());
  SmallVector<float> floats(moved->floats().begin(), moved->floats().end());
  Tensor constant = Tensor::ofIntegers(TensorProto::INT64, ints.size(), ints);
  if (moved->type() == AttributeProto::FLOATS)
    constant = Tensor::ofFloats(TensorProto::FLOAT, floats.size(), floats);
  else if (moved->type() == AttributeProto::FLOAT)
    constant = Tensor::ofFloats(TensorProto::FLOAT, {}, moved->f());
  setInput(input, add(name, constant));
}

std::string Edit::makeName(StringRef role) const {
  auto named = find_if_not(node.output(), std::mem_fn(&std::string::empty));
  return (named == node.output().end() ? node.name() : *named) + "_opset" +
         itostr(target) + "_" + role.str();
}

std::string Edit::add(StringRef role, StringRef opType,
                      ArrayRef<std::string> inputs) {
  NodeProto &added = before.emplace_back();
  added.set_op_type(opType.str());
  added.mutable_input()->Assign(inputs.begin(), inputs.end());
  added.add_output(makeName(role));
  return added.output(0);
}

std::string Edit::add(StringRef role, const Tensor &constant) {
  std::string name = add(role, "Constant", {});
  AttributeProto &value = *before.back().add_attribute();
  value.set_name("value");
  value.set_type(AttributeProto::TENSOR);
  constant.write(*value.mutable_t());
  return name;
}

//===----------------------------------------------------------------------===//
// The steps
//===----------------------------------------------------------------------===//

static Tensor makeList(ArrayRef<int64_t> values) {
  return Tensor::ofIntegers(TensorProto::INT64, values.size(), values);
}

/// The float attribute `name` becomes an input of the first input's type.
static void moveToTypedInput(Edit &edit, StringRef name, int input) {
  std::optional<AttributeProto> moved = edit.take(name);
  if (!moved)
    return;
  DataType type = edit.scope.find(edit.node.input(0)).type;
  if (!isFloat(type))
    type = edit.scope.soleFloatType;
  if (type)
    edit.setInput(input,
                  edit.add(name, Tensor::ofFloats(type, {}, moved->f())));
  else
    edit.fault = "the type of its input is not known";
}

/// The old op sampled from the first corner. For the nearest element it rounded
/// down along an axis that grows, and up along one that shrinks.
static void raiseResize(Edit &edit, bool onlyGrows) {
  std::string scales = edit.node.input(1);
  std::string roi = edit.add("roi", Tensor::zeros(TensorProto::FLOAT, 0));
  edit.node.set_op_type("Resize");
  edit.setInput(1, roi);
  edit.setInput(2, scales);
  edit.set("coordinate_transformation_mode", StringRef("asymmetric"));
  if (edit.getString("mode", "") == "bilinear")
    edit.set("mode", StringRef("linear"));
  if (edit.getString("mode", "nearest") != "nearest")
    return;

  edit.set("nearest_mode", StringRef("floor"));
  auto known = edit.scope.lists.find(scales);
  if (onlyGrows ||
      (known != edit.scope.lists.end() && *min_element(known->second) >= 1))
    return;
  std::string one =
      edit.add("one", Tensor::ofFloats(TensorProto::FLOAT, {}, 1.F));
  edit.setInput(2, edit.add("growth", "Max", {scales, one}));
  NodeProto growing = edit.node;
  growing.clear_name();
  growing.set_output(0, edit.makeName("grown"));
  edit.before.push_back(growing);
  edit.setInput(0, growing.output(0));
  edit.setInput(2, edit.add("shrinkage", "Min", {scales, one}));
  edit.set("nearest_mode", StringRef("ceil"));
}

/// The old op worked on all axes from its own to the last, as on one.
static void raiseSoftmax(Edit &edit) {
  int64_t axis = edit.getInt("axis", 1);
  edit.set("axis", axis);
  std::string input = edit.node.input(0);
  if (axis == -1)
    return;
  if (std::optional<Shape> shape = edit.scope.find(input).shape;
      shape && axis + 1 == std::ssize(*shape))
    return;
  NodeProto &restoring = edit.after.emplace_back();
  restoring.set_op_type("Reshape");
  restoring.add_input(edit.makeName("rows"));
  restoring.add_input(edit.add("shape", "Shape", input));
  restoring.add_output(edit.node.output(0));
  edit.setInput(0, edit.add("flat", "Flatten", input));
  addAttribute(edit.before.back(), "axis", axis);
  edit.node.set_output(0, restoring.input(0));
  edit.set("axis", int64_t{1});
}

static bool hasExtraOutputs(const NodeProto &node) {
  return !all_of(drop_begin(node.output()), std::mem_fn(&std::string::empty));
}

static void moveAxes(Edit &edit) { edit.moveToInput("axes", 1); }

constexpr Step steps[] = {
    {9, "BatchNormalization",
     [](Edit &edit) {
       if (edit.getInt("spatial", 1) != 1)
         edit.fault = "it has statistics for each position";
       edit.take("spatial");
     }},
    {9, "Scan",
     [](Edit &edit) { edit.fault = "later opsets have no Scan over a batch"; }},
    {9, "Upsample", [](Edit &edit) { edit.moveToInput("scales", 1); }},
    {10, "Dropout",
     [](Edit &edit) {
       if (edit.node.output_size() > 1 &&
           edit.scope.read.contains(edit.node.output(1)))
         edit.fault = "its mask is read, and would become boolean";
     }},
    {10, "Slice",
     [](Edit &edit) {
       edit.moveToInput("starts", 1);
       edit.moveToInput("ends", 2);
       edit.moveToInput("axes", 3);
     }},
    {10, "TopK",
     [](Edit &edit) {
       edit.setInput(1, edit.add("k", makeList(edit.getInt("k", 0))));
       edit.take("k");
     }},
    {11, "Clip",
     [](Edit &edit) {
       moveToTypedInput(edit, "min", 1);
       moveToTypedInput(edit, "max", 2);
     }},
    {11, "Pad",
     [](Edit &edit) {
       edit.moveToInput("pads", 1);
       if (edit.getString("mode", "constant") != "constant")
         edit.take("value");
       moveToTypedInput(edit, "value", 2);
     }},
    {11, "Resize Upsample",
     [](Edit &edit) {
       if (edit.node.input_size() == 2)
         raiseResize(edit, edit.node.op_type() == "Upsample");
       else
         edit.fault = "it has no scales";
     }},
    {11, "Scatter",
     [](Edit &edit) { edit.node.set_op_type("ScatterElements"); }},
    {12, "Dropout", [](Edit &edit) { edit.moveToInput("ratio", 1); }},
    {13, "Hardmax LogSoftmax Softmax", raiseSoftmax},
    {13, "ReduceSum Squeeze Unsqueeze", moveAxes},
    {13, "Resize",
     [](Edit &edit) {
       if (edit.getString("coordinate_transformation_mode", "") ==
           "tf_half_pixel_for_nn")
         edit.fault = "later opsets lack the mode tf_half_pixel_for_nn";
     }},
    {13, "Split", [](Edit &edit) { edit.moveToInput("split", 1); }},
    {14, "BatchNormalization",
     [](Edit &edit) {
       if (hasExtraOutputs(edit.node))
         edit.fault = "it is in training mode, whose outputs have changed";
     }},
    {16, "RoiAlign",
     [](Edit &edit) {
       edit.set("coordinate_transformation_mode",
                StringRef("output_half_pixel"));
     }},
    {18,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
     "ReduceMin ReduceProd ReduceSumSquare",
     moveAxes},
    {18, "Split",
     [](Edit &edit) {
       if (edit.node.input_size() < 2 || edit.node.input(1).empty())
         edit.set("num_outputs", int64_t{edit.node.output_size()});
     }},
    {20, "DFT",
     [](Edit &edit) {
       edit.setInput(
           2, edit.add("axis", Tensor::ofIntegers(TensorProto::INT64, {},
                                                  edit.getInt("axis", 1))));
       edit.take("axis");
     }},
    {20, "GridSample",
     [](Edit &edit) {
       StringRef mode = edit.getString("mode", "bilinear");
       edit.set("mode", StringRef(mode == "bilinear"  ? "linear"
                                  : mode == "bicubic" ? "cubic"
                                                      : "nearest"));
     }},
    {21, "GroupNormalization",
     [](Edit &edit) {
       edit.fault = "its scales are per group, and would be per channel";
     }},
};

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

static Error raiseGraph(GraphProto &graph, int64_t from, int64_t to,
                        Scope &scope);

static Error raiseNodes(Nodes &nodes, int64_t from, int64_t to, Scope &scope) {
  for (const NodeProto &node : nodes) {
    scope.read.insert_range(node.input());
    if (node.op_type() == "Constant" && node.attribute_size() == 1 &&
        node.output_size() == 1)
      scope.note(node.output(0), node.attribute(0).t());
  }
  std::vector<NodeProto> old(nodes.size());
  for (auto [copy, node] : zip_equal(old, nodes))
    copy = std::move(node);
  nodes.Clear();

  for (NodeProto &node : old) {
    for (AttributeProto &attribute : *node.mutable_attribute())
      for (GraphProto *graph : getSubgraphs(attribute))
        if (Error error = raiseGraph(*graph, from, to, scope))
          return error;
    Edit edit(node, scope, to);
    bool isComplete = node.input_size() > 0 && node.output_size() > 0;
    for (const Step &step : steps)
      if (from < step.opset && step.opset <= to && isComplete &&
          isStandardDomain(node.domain()) &&
          is_contained(split(step.opTypes, ' '), node.op_type()))
        step.apply(edit);
    if (!edit.fault.empty())
      return refuse("cannot raise " + describe(node) + " from opset " +
                    Twine(from) + " to " + Twine(to) + ": " + edit.fault);
    edit.before.push_back(std::move(node));
    for (NodeProto &part : concat<NodeProto>(edit.before, edit.after))
      *nodes.Add() = std::move(part);
  }
  return Error::success();
}

static Error raiseGraph(GraphProto &graph, int64_t from, int64_t to,
                        Scope &scope) {
  for (const TensorProto &tensor : graph.initializer())
    scope.note(tensor.name(), tensor);
  // The initializer of an input is only a default.
  for (const ValueInfoProto &input : graph.input())
    scope.lists.erase(input.name());
  for (const ValueInfoProto &output : graph.output())
    scope.read.insert(output.name());
  return raiseNodes(*graph.mutable_node(), from, to, scope);
}

static bool isOtherFloat(DataType type) {
  return isFloat(type) && type != TensorProto::FLOAT;
}

static bool hasOtherFloats(const GraphProto &graph);

static bool makesOtherFloats(const NodeProto &node) {
  return any_of(node.attribute(), [](const AttributeProto &attribute) {
    bool namesType = attribute.name() == "to" || attribute.name() == "dtype";
    return (namesType && isOtherFloat(attribute.i())) ||
           isOtherFloat(attribute.t().data_type()) ||
           hasOtherFloats(attribute.g());
  });
}

static bool hasOtherFloats(const GraphProto &graph) {
  return any_of(graph.input(),
                [](const ValueInfoProto &input) {
                  return isOtherFloat(input.type().tensor_type().elem_type());
                }) ||
         any_of(graph.initializer(),
                [](const TensorProto &tensor) {
                  return isOtherFloat(tensor.data_type());
                }) ||
         any_of(graph.node(), makesOtherFloats);
}

/// Returns the version that the standard domain had.
static int64_t setVersion(auto &imports, int64_t opset) {
  int64_t old = opset;
  for (onnx::OperatorSetIdProto &import : imports)
    if (isStandardDomain(import.domain()) && import.version() < opset) {
      old = import.version();
      import.set_version(opset);
    }
  return old;
}

Error onnxio::raiseOpset(ModelProto &model, int64_t opset, FactFinder find) {
  if (opset < 11 || opset > newestRaisedOpset)
    return refuse("a model can be raised to the opsets 11 to " +
                  Twine(newestRaisedOpset) + ", and not to " + Twine(opset));
  bool hasOthers = hasOtherFloats(model.graph()) ||
                   any_of(model.functions(), [](const auto &function) {
                     return any_of(function.node(), makesOtherFloats);
                   });
  DataType soleFloatType = hasOthers ? 0 : TensorProto::FLOAT;
  auto knowNothing = [](StringRef) { return Facts(); };
  for (onnx::FunctionProto &function : *model.mutable_functions()) {
    Scope scope{knowNothing, soleFloatType};
    scope.read.insert_range(function.output());
    if (Error error = raiseNodes(
            *function.mutable_node(),
            setVersion(*function.mutable_opset_import(), opset), opset, scope))
      return error;
  }
  Scope scope{find, soleFloatType};
  return raiseGraph(*model.mutable_graph(),
                    setVersion(*model.mutable_opset_import(), opset), opset,
                    scope);
}
