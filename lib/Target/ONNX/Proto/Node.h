// A node together with what is known about its inputs.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_NODE_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_NODE_H

#include "Tensor.h"

namespace qfuse::onnxio {

/// Ranks and extents beyond these count as unknown.
inline constexpr int64_t maxRank = 64;
inline constexpr int64_t maxExtent = int64_t{1} << 48;

inline constexpr llvm::StringLiteral microsoftDomain = "com.microsoft";

inline bool isStandardDomain(llvm::StringRef domain) {
  return domain.empty() || domain == "ai.onnx";
}

/// What holds for a tensor in every run of the model.
struct Facts {
  DataType type = 0;
  std::optional<Shape> shape;
  /// The elements of a constant. If `isPartial`, this is instead an int64
  /// tensor computed from shapes, in which unknown elements are `dynamic`.
  std::optional<Tensor> value;
  bool isPartial = false;

  bool isConstant() const { return value && !isPartial; }
  bool isStatic() const { return shape && multiply(*shape) != dynamic; }
};

/// "node 'name' (Op)", for messages.
std::string describe(const NodeProto &node);

/// `axis` counted from the front, if a tensor of that rank has it.
std::optional<unsigned> normalizeAxis(int64_t axis, size_t rank);

class Node {
public:
  Node(const NodeProto &proto, int64_t opset) : proto(proto), opset(opset) {}

  const NodeProto &proto;
  /// The version of the standard domain.
  int64_t opset;
  /// Null where an optional input is left out, but never at the end.
  llvm::SmallVector<Facts *> inputs;

  llvm::StringRef getOpType() const { return proto.op_type(); }
  bool isStandard() const {
    return isStandardDomain(proto.domain()) && proto.overload().empty() &&
           !hasUnknownAttribute;
  }
  /// A node with an unknown attribute is treated as a node of another domain.
  bool hasUnknownAttribute = false;

  bool has(unsigned input) const {
    return input < inputs.size() && inputs[input];
  }
  /// Nothing is known about an input that is left out.
  const Facts &operator[](unsigned input) const;
  /// The elements of a constant input, or null.
  const Tensor *getConstant(unsigned input) const;
  /// The elements of an integer vector with at most one per axis; unknown ones
  /// are `dynamic`.
  std::optional<Shape> getExtents(unsigned input) const;
  /// A list that is an attribute before opset `since`, and a constant input
  /// from then on. Empty if it is left out; nothing if it is computed.
  std::optional<Shape> getList(llvm::StringRef attribute, unsigned input,
                               int64_t since) const;

  /// Whether there are `least` to `most` inputs, the first `least` all given,
  /// and no attributes but the named ones.
  bool matches(unsigned least, unsigned most,
               llvm::ArrayRef<llvm::StringRef> attributes = {}) const;

  const AttributeProto *find(llvm::StringRef attribute) const;
  int64_t getInt(llvm::StringRef attribute, int64_t otherwise) const;
  float getFloat(llvm::StringRef attribute, float otherwise) const;
  llvm::StringRef getString(llvm::StringRef attribute,
                            llvm::StringRef otherwise) const;
  Shape getInts(llvm::StringRef attribute) const;

  /// An attribute that one of the getters found to be of another type.
  const AttributeProto *getMistyped() const { return mistyped; }

private:
  const AttributeProto *find(llvm::StringRef attribute,
                             AttributeProto::AttributeType type) const;

  mutable const AttributeProto *mistyped = nullptr;
};

void addAttribute(NodeProto &node, const char *name, int64_t value);
void addAttribute(NodeProto &node, const char *name, float value);
void addAttribute(NodeProto &node, const char *name, llvm::StringRef value);
void addAttribute(NodeProto &node, const char *name,
                  llvm::ArrayRef<int64_t> values);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_NODE_H
