// Reading and writing the inputs and attributes of a node.

#include "Node.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

std::string onnxio::describe(const NodeProto &node) {
  if (node.name().empty() && !node.output().empty())
    return "the " + node.op_type() + " node that makes '" + node.output(0) +
           "'";
  return "node '" + node.name() + "' (" + node.op_type() + ")";
}

std::optional<unsigned> onnxio::normalizeAxis(int64_t axis, size_t rank) {
  auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count)
    return std::nullopt;
  return axis < 0 ? axis + count : axis;
}

const Facts &Node::operator[](unsigned input) const {
  static const Facts nothing;
  return has(input) ? *inputs[input] : nothing;
}

const Tensor *Node::getConstant(unsigned input) const {
  return (*this)[input].isConstant() ? &*inputs[input]->value : nullptr;
}

static Shape readIntegers(const Tensor &tensor) {
  Shape values;
  for (size_t i = 0; i < tensor.size(); ++i)
    values.push_back(tensor.getInteger(i));
  return values;
}

std::optional<Shape> Node::getExtents(unsigned input) const {
  const Facts &facts = (*this)[input];
  if (!isSignedInteger(facts.type) || !facts.isStatic() ||
      facts.shape->size() != 1 || facts.shape->front() > maxRank)
    return std::nullopt;
  return facts.value ? readIntegers(*facts.value)
                     : Shape(facts.shape->front(), dynamic);
}

std::optional<Shape> Node::getList(StringRef attribute, unsigned input,
                                   int64_t since) const {
  if (opset < since)
    return getInts(attribute);
  if (!has(input))
    return Shape();
  // The longest lists are pads, and the sizes of a Split.
  const Tensor *list = getConstant(input);
  if (!list || !isSignedInteger(list->type) ||
      std::ssize(*list) > std::max<int64_t>(2 * maxRank, proto.output_size()))
    return std::nullopt;
  return readIntegers(*list);
}

bool Node::matches(unsigned least, unsigned most,
                   ArrayRef<StringRef> attributes) const {
  return least <= inputs.size() && inputs.size() <= most &&
         !is_contained(ArrayRef(inputs).take_front(least), nullptr) &&
         all_of(proto.attribute(), [&](const AttributeProto &attribute) {
           return is_contained(attributes, attribute.name());
         });
}

const AttributeProto *Node::find(StringRef attribute) const {
  for (const AttributeProto &candidate : proto.attribute())
    if (candidate.name() == attribute)
      return &candidate;
  return nullptr;
}

const AttributeProto *Node::find(StringRef attribute,
                                 AttributeProto::AttributeType type) const {
  const AttributeProto *found = find(attribute);
  if (found && found->type() != type)
    mistyped = found;
  return found;
}

int64_t Node::getInt(StringRef attribute, int64_t otherwise) const {
  const AttributeProto *found = find(attribute, AttributeProto::INT);
  return found ? found->i() : otherwise;
}

float Node::getFloat(StringRef attribute, float otherwise) const {
  const AttributeProto *found = find(attribute, AttributeProto::FLOAT);
  return found ? found->f() : otherwise;
}

StringRef Node::getString(StringRef attribute, StringRef otherwise) const {
  const AttributeProto *found = find(attribute, AttributeProto::STRING);
  return found ? StringRef(found->s()) : otherwise;
}

Shape Node::getInts(StringRef attribute) const {
  const AttributeProto *found = find(attribute, AttributeProto::INTS);
  return found ? Shape(found->ints().begin(), found->ints().end()) : Shape();
}

static AttributeProto &add(NodeProto &node, const char *name,
                           AttributeProto::AttributeType type) {
  AttributeProto &attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

void onnxio::addAttribute(NodeProto &node, const char *name, int64_t value) {
  add(node, name, AttributeProto::INT).set_i(value);
}

void onnxio::addAttribute(NodeProto &node, const char *name, float value) {
  add(node, name, AttributeProto::FLOAT).set_f(value);
}

void onnxio::addAttribute(NodeProto &node, const char *name, StringRef value) {
  add(node, name, AttributeProto::STRING).set_s(value.str());
}

void onnxio::addAttribute(NodeProto &node, const char *name,
                          ArrayRef<int64_t> values) {
  add(node, name, AttributeProto::INTS)
      .mutable_ints()
      ->Assign(values.begin(), values.end());
}
