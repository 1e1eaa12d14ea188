// Sliding windows, ledger entries and small enumerations.

#ifndef QFUSE_DIALECT_ATTRIBUTES_TD
#define QFUSE_DIALECT_ATTRIBUTES_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "qfuse/Dialect/Dialect.td"

class QFuse_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::qfuse";
}

def QFuse_WindowMode : QFuse_Enum<"WindowMode", "how a window ends", [
  I32EnumAttrCase<"Floor", 0, "floor">,
  I32EnumAttrCase<"Ceil", 1, "ceil">,
  I32EnumAttrCase<"SameUpper", 2, "same_upper">,
  I32EnumAttrCase<"SameLower", 3, "same_lower">,
]>;

def QFuse_PadMode : QFuse_Enum<"PadMode", "what padding is made of", [
  I32EnumAttrCase<"Constant", 0, "constant">,
  I32EnumAttrCase<"Edge", 1, "edge">,
  I32EnumAttrCase<"Reflect", 2, "reflect">,
  I32EnumAttrCase<"Wrap", 3, "wrap">,
]>;

def QFuse_Reads : QFuse_Enum<"Reads", "what a node learns from its input", [
  I32EnumAttrCase<"Shape", 0, "shape">,
  I32EnumAttrCase<"Order", 1, "order">,
]>;

def QFuse_EditKind : QFuse_Enum<"EditKind", "what an edit does to values", [
  I32EnumAttrCase<"Exact", 0, "exact">,
  I32EnumAttrCase<"Rounding", 1, "rounding">,
  I32EnumAttrCase<"Requantizing", 2, "requantizing">,
  I32EnumAttrCase<"Refused", 3, "refused">,
]>;

def QFuse_WindowAttr : AttrDef<QFuse_Dialect, "Window"> {
  let mnemonic = "window";
  let summary = "The sliding window of a convolution or pool";
  let description = [{
    One extent, stride and dilation per spatial axis. `pads` lists what is added
    before each axis, then what is added after. Strides and dilations default to
    1 and pads to 0.

    With `ceil`, a last window that overhangs is kept unless it would start in
    the padding. With `same_upper` or `same_lower`, the pads follow from the
    input so that `ceil(input / stride)` windows fit; static shapes need neither.

    ```mlir
    #qfuse.window<[3, 3] strides [2, 2] pads [1, 1, 1, 1], ceil>
    ```
  }];
  let parameters = (ins
    ArrayRefParameter<"int64_t">:$kernel,
    OptionalArrayRefParameter<"int64_t">:$strides,
    OptionalArrayRefParameter<"int64_t">:$dilations,
    OptionalArrayRefParameter<"int64_t">:$pads,
    DefaultValuedParameter<"::qfuse::WindowMode", "::qfuse::WindowMode::Floor">:$mode
  );
  let assemblyFormat = [{
    `<` `[` $kernel `]` (`strides` ` ` `[` $strides^ `]`)?
    (`dilations` ` ` `[` $dilations^ `]`)? (`pads` ` ` `[` $pads^ `]`)?
    (`,` $mode^)? `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    unsigned getRank() const { return getKernel().size(); }
    int64_t getStride(unsigned axis) const {
      return getStrides().empty() ? 1 : getStrides()[axis];
    }
    int64_t getDilation(unsigned axis) const {
      return getDilations().empty() ? 1 : getDilations()[axis];
    }
    /// The distance from the first tap to the last, inclusive.
    int64_t getSpan(unsigned axis) const {
      return (getKernel()[axis] - 1) * getDilation(axis) + 1;
    }
    bool isSame() const {
      return getMode() == WindowMode::SameUpper ||
             getMode() == WindowMode::SameLower;
    }
    /// The padding before and after a spatial axis of the given extent, which
    /// must be static if `isSame()`.
    std::pair<int64_t, int64_t> getPadding(unsigned axis, int64_t extent) const;
    /// How many windows fit along a spatial axis of the given static extent.
    int64_t getCount(unsigned axis, int64_t extent) const;
  }];
}

class QFuse_Kinds<string name, string summary, list<string> words>
    : QFuse_Enum<name, summary, !foreach(index, !range(words),
          I32EnumAttrCase<words[index], index, !tolower(words[index])>)>;

def QFuse_MathKind : QFuse_Kinds<"MathKind", "an elementwise function", [
  "Abs", "Acos", "Acosh", "Add", "And", "Asin", "Asinh", "Atan", "Atanh", "Cast",
  "Ceil", "Cos", "Cosh", "Div", "Equal", "Erf", "Exp", "Floor", "Greater",
  "GreaterEqual", "IsNaN", "Less", "LessEqual", "Log", "Max", "Min", "Mod", "Mul",
  "Neg", "Not", "Or", "Pow", "Reciprocal", "Rem", "Round", "Select", "ShiftLeft",
  "ShiftRight", "Sin", "Sinh", "Sqrt", "Sub", "Tan", "Xor"]>;

def QFuse_ReduceKind : QFuse_Kinds<"ReduceKind", "what a reduction computes", [
  "Sum", "Mean", "Product", "Max", "Min", "ArgMax", "ArgMin", "LastArgMax",
  "LastArgMin"]>;

def QFuse_NormKind : QFuse_Enum<"NormKind", "how a row is normalized", [
  I32EnumAttrCase<"Softmax", 0, "softmax">,
  I32EnumAttrCase<"Layer", 1, "layer">,
  I32EnumAttrCase<"RMS", 2, "rms">,
  I32EnumAttrCase<"SafeSoftmax", 3, "safe_softmax">,
]>;

def QFuse_NormAttr : AttrDef<QFuse_Dialect, "Norm"> {
  let mnemonic = "norm";
  let summary = "A normalization over adjacent axes";
  let description = [{
    Each kind works on the axes `first` to `last`.

    | Kind | Computes |
    |---|---|
    | `softmax` | `exp(x) / sum(exp(x))` |
    | `safe_softmax` | The same, but 0 where all of `x` is minus infinity |
    | `layer` | `(x - mean(x)) / sqrt(variance(x) + epsilon)` |
    | `rms` | `x / sqrt(mean(x * x) + epsilon)` |

    ```mlir
    #qfuse.norm<softmax from 1 to 1>
    ```
  }];
  let parameters = (ins "::qfuse::NormKind":$kind, "unsigned":$first, "unsigned":$last,
                        OptionalParameter<"::mlir::FloatAttr">:$epsilon);
  let assemblyFormat = "`<` $kind `from` $first `to` $last (`epsilon` $epsilon^)? `>`";
  let extraClassDeclaration = [{
    bool isSoftmax() const {
      return getKind() == NormKind::Softmax || getKind() == NormKind::SafeSoftmax;
    }
    double getEpsilonValue() const {
      return getEpsilon() ? getEpsilon().getValueAsDouble() : 0;
    }
  }];
}

def QFuse_StoredAttr : AttrDef<QFuse_Dialect, "Stored"> {
  let mnemonic = "stored";
  let summary = "Codes or booleans, as the integers that store them";
  let description = [{
    A constant of such elements folds to this attribute. The folders of other
    dialects would take bare integers to have the constant's own element type.
  }];
  let parameters = (ins "::mlir::ElementsAttr":$integers);
  let assemblyFormat = "`<` $integers `>`";
}

def QFuse_EditAttr : AttrDef<QFuse_Dialect, "Edit"> {
  let mnemonic = "edit";
  let summary = "One entry of the ledger";
  let description = [{
    Something that `pass` did, or refused to do, to the named `nodes`. Its id is
    `rule:subject`, where the subject is a tensor's name.
  }];
  let parameters = (ins
    "::qfuse::EditKind":$kind,
    "::mlir::StringAttr":$pass,
    "::mlir::StringAttr":$rule,
    "::mlir::StringAttr":$subject,
    "::mlir::ArrayAttr":$nodes,
    "::mlir::StringAttr":$reason
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    std::string getId() const {
      return (getRule().getValue() + ":" + getSubject().getValue()).str();
    }
  }];
}

#endif // QFUSE_DIALECT_ATTRIBUTES_TD
