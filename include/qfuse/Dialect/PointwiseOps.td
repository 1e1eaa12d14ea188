// Elementwise arithmetic and activations. Part of Ops.td.

class QFuse_Pointwise<list<string> overrides = []>
    : DeclareOpInterfaceMethods<QFuse_PointwiseOpInterface, overrides>;

class QFuse_BinaryOp<string mnemonic, string what, string formula>
    : QFuse_ShapedOp<mnemonic, [SameOperandsAndResultElementType, QFuse_Pointwise<>]> {
  let summary = "Elementwise " # what;
  let description = "Computes `" # formula # "` with NumPy broadcasting.";
  let arguments = (ins QFuse_FloatTensor:$lhs, QFuse_FloatTensor:$rhs);
  let results = (outs QFuse_FloatTensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasFolder = 1;
}

def QFuse_AddOp : QFuse_BinaryOp<"add", "sum", "lhs + rhs">;
def QFuse_SubOp : QFuse_BinaryOp<"sub", "difference", "lhs - rhs">;
def QFuse_MulOp : QFuse_BinaryOp<"mul", "product", "lhs * rhs">;
def QFuse_DivOp : QFuse_BinaryOp<"div", "quotient", "lhs / rhs">;

class QFuse_ActivationOp<string mnemonic, string what, string formula,
                         list<string> overrides = []>
    : QFuse_Op<mnemonic, [Pure, SameOperandsAndResultType, QFuse_Pointwise<overrides>]> {
  let summary = what;
  let description = "Computes `" # formula # "`.";
  let arguments = (ins QFuse_FloatTensor:$input);
  let results = (outs QFuse_FloatTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def QFuse_ClampOp : QFuse_Op<"clamp", [Pure, SameOperandsAndResultType,
    QFuse_Pointwise<["getBounds"]>,
    QFuse_Commutes<["keepsAllValues", "staysOnGrid", "runsOnChannels"]>]> {
  let summary = "Relu and Clip";
  let description = [{
    Limits each element to `[min, max]`; a missing bound is infinite. The bounds
    are real numbers on codes too, where they act as their quantized values.

    - (C1) `min <= max`, and neither is NaN.

    ```mlir
    %relu = qfuse.clamp %x min 0.0 : tensor<8xf32>
    %relu6 = qfuse.clamp %q min 0.0 max 6.0 : tensor<8x!q>
    ```
  }];
  let arguments = (ins QFuse_RealTensor:$input, OptionalAttr<F32Attr>:$min,
                       OptionalAttr<F32Attr>:$max);
  let results = (outs QFuse_RealTensor:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input, "::qfuse::numerics::Range":$bounds)>,
  ];
  let assemblyFormat =
      "$input (`min` $min^)? (`max` $max^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def QFuse_SigmoidOp : QFuse_ActivationOp<"sigmoid", "Logistic function",
    "1 / (1 + exp(-x))", ["getBounds"]>;
def QFuse_TanhOp
    : QFuse_ActivationOp<"tanh", "Hyperbolic tangent", "tanh(x)", ["getBounds"]>;
def QFuse_SiluOp
    : QFuse_ActivationOp<"silu", "Sigmoid linear unit", "x * sigmoid(x)">;
def QFuse_HardSwishOp : QFuse_ActivationOp<"hard_swish", "Piecewise SiLU",
    "x * clamp(x * (1 / 6) + 0.5, 0, 1)">;

def QFuse_HardSigmoidOp : QFuse_ActivationOp<"hard_sigmoid", "Piecewise sigmoid",
    "clamp(x * alpha + beta, 0, 1)", ["getBounds"]> {
  let arguments = (ins QFuse_FloatTensor:$input, F32Attr:$alpha, F32Attr:$beta);
  let assemblyFormat =
      "$input `alpha` $alpha `beta` $beta attr-dict `:` type($result)";
}

def QFuse_LeakyReluOp : QFuse_ActivationOp<"leaky_relu", "Relu with a slope",
    "x < 0 ? x * alpha : x"> {
  let arguments = (ins QFuse_FloatTensor:$input, F32Attr:$alpha);
  let assemblyFormat = "$input `alpha` $alpha attr-dict `:` type($result)";
}

def QFuse_GeluOp : QFuse_ActivationOp<"gelu", "Gaussian error linear unit", ""> {
  let description = [{
    Computes `x / 2 * (1 + erf(x / sqrt(2)))`. With `approximate`, the error
    function becomes `tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))`.
  }];
  let arguments = (ins QFuse_FloatTensor:$input, UnitAttr:$approximate);
  let assemblyFormat =
      "$input (`approximate` $approximate^)? attr-dict `:` type($result)";
}
