// Reading a node's attributes and constant inputs.

#include "RaisedNode.h"

#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;

Results RaisedNode::refuse(const Twine &cause) {
  if (fault.empty())
    fault = cause.str();
  return {};
}

int64_t RaisedNode::getInt(StringRef name, int64_t otherwise) const {
  auto value = attributes.getAs<IntegerAttr>(name);
  return value ? value.getValue().getSExtValue() : otherwise;
}

double RaisedNode::getFloat(StringRef name, double otherwise) const {
  auto value = attributes.getAs<FloatAttr>(name);
  return value ? value.getValueAsDouble() : otherwise;
}

StringRef RaisedNode::getString(StringRef name, StringRef otherwise) const {
  auto value = attributes.getAs<StringAttr>(name);
  return value ? value.getValue() : otherwise;
}

Shape RaisedNode::getInts(StringRef name, size_t input) {
  if (auto list = attributes.getAs<DenseI64ArrayAttr>(name))
    return Shape(list.asArrayRef());
  if (!(*this)[input])
    return {};
  if (std::optional list = readIntegers(inputs[input].get()))
    return {list->begin(), list->end()};
  refuse("unless its input '" + name + "' is a constant");
  return {};
}

std::vector<float> RaisedNode::getFloats(StringRef name, size_t input) {
  if (auto list = attributes.getAs<DenseF32ArrayAttr>(name))
    return list.asArrayRef().vec();
  if (!(*this)[input])
    return {};
  if (std::optional list = readFloats(inputs[input].get()))
    return *list;
  refuse("unless its input '" + name + "' is a constant");
  return {};
}

int64_t RaisedNode::toAxis(int64_t axis, int64_t rank) {
  if (-rank <= axis && axis < rank)
    return axis < 0 ? axis + rank : axis;
  refuse("along an axis that its input lacks");
  return 0;
}

Shape RaisedNode::toAxes(Shape axes) {
  int64_t rank = inputs[0].getRank();
  for (int64_t &axis : axes)
    axis = toAxis(axis, rank);
  return axes.empty() || !fault.empty() ? llvm::to_vector(llvm::seq(rank))
                                        : axes;
}
