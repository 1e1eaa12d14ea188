// Math, reductions and indexing on tensors of any element type. Part of Ops.td.

def QFuse_MathOp : QFuse_ShapedOp<"math", [QFuse_Pointwise<>]> {
  let summary = "An elementwise function of floats, integers or booleans";
  let description = [{
    The operands broadcast as in NumPy. Integers wrap around, and signless ones
    count as signed.

    | Kind | Elements | Notes |
    |---|---|---|
    | `acos`, `acosh`, `asin`, `asinh`, `atan`, `atanh`, `ceil`, `cos`, `cosh`, `erf`, `exp`, `floor`, `log`, `pow`, `reciprocal`, `round`, `sin`, `sinh`, `sqrt`, `tan` | floats | `round` takes ties to even. The exponent of `pow` may have any type. |
    | `abs`, `add`, `div`, `max`, `min`, `mod`, `mul`, `neg`, `rem`, `sub` | any | A quotient of integers is truncated, and a divisor of 0 counts as 1. `rem` has the sign of the dividend, and `mod` that of the divisor. `max` and `min` keep a NaN. |
    | `and`, `not`, `or`, `shiftleft`, `shiftright`, `xor` | integers, booleans | Shifts are logical. |
    | `equal`, `greater`, `greaterequal`, `less`, `lessequal` | any | The result is boolean, and false for a NaN. |
    | `isnan` | floats | The result is boolean. |
    | `select` | any | The second operand where the boolean first holds, else the third. |
    | `cast` | any | To the result's type. A float is truncated, and is true unless it is 0. |

    - (C1) There are as many operands as the kind takes.
    - (C2) The elements have one type, which the kind takes, apart from those
      named above.

    ```mlir
    %m = qfuse.math less %a, %b : (tensor<4x8xi64>, tensor<8xi64>) -> tensor<4x8xi1>
    ```
  }];
  let arguments = (ins QFuse_MathKind:$kind,
                       Variadic<TensorOf<[QFuse_Float, AnyInteger]>>:$inputs);
  let results = (outs TensorOf<[QFuse_Float, AnyInteger]>:$result);
  let assemblyFormat = "$kind $inputs attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    static unsigned getArity(MathKind kind);
    /// Whether the function takes tensors of such elements.
    static bool accepts(MathKind kind, ::mlir::Type element);
    static bool givesBooleans(MathKind kind);

    /// Builds the function on `scalars`, which stand for elements of type `from`.
    /// Integers of under 32 bits and booleans are extended to `i32`.
    static ::mlir::Value buildScalar(::mlir::ImplicitLocOpBuilder &builder,
                                     MathKind kind, ::mlir::ValueRange scalars,
                                     ::mlir::Type from, ::mlir::Type to);
  }];
}

def QFuse_ReduceOp : QFuse_ShapedOp<"reduce"> {
  let summary = "Reduce along axes";
  let description = [{
    The axes stay, with an extent of one, unless `drop_axes` is set.
    Floats are summed in no particular order. The `arg` kinds give the index of the
    first or last extreme element.

    - (C1) The axes exist and rise. An `arg` kind has one.
    - (C2) The result holds `i64` for an `arg` kind, and else the input's elements.

    ```mlir
    %y = qfuse.reduce sum %x axes [1] : tensor<4x8xf32> to tensor<4x1xf32>
    ```
  }];
  let arguments = (ins QFuse_ReduceKind:$kind, QFuse_NumberTensor:$input,
                       DenseI64ArrayAttr:$axes, UnitAttr:$drop_axes);
  let results = (outs QFuse_NumberTensor:$result);
  let assemblyFormat = [{
    $kind $input `axes` $axes (`drop_axes` $drop_axes^)? attr-dict
    `:` type($input) `to` type($result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    bool givesIndex() { return getKind() >= ReduceKind::ArgMax; }
  }];
}

def QFuse_CumSumOp : QFuse_Op<"cumsum", [Pure, SameOperandsAndResultType]> {
  let summary = "Running sums along an axis";
  let description = [{
    Each element becomes the sum of those up to it, or with `reverse` of those from
    it on. With `exclusive`, the element itself is left out.

    - (C1) The axis exists.
  }];
  let arguments = (ins QFuse_NumberTensor:$input, I64Attr:$axis, UnitAttr:$exclusive,
                       UnitAttr:$reverse);
  let results = (outs QFuse_NumberTensor:$result);
  let assemblyFormat = [{
    $input `axis` $axis (`exclusive` $exclusive^)? (`reverse` $reverse^)? attr-dict
    `:` type($result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def QFuse_NormalizeOp : QFuse_Op<"normalize", [Pure, AttrSizedOperandSegments,
    AllTypesMatch<["input", "result"]>, SameOperandsAndResultElementType]> {
  let summary = "Softmax, or a normalization of layers, groups or instances";
  let description = [{
    Computes `norm(input) * gain + bias`, where the gain and the bias broadcast
    to the input.

    With `groups`, axis 1 is cut into so many groups, each is normalized by
    itself, and the gain and the bias are vectors along axis 1. Instance
    normalization has a group for each channel.

    - (C1) The axes of the norm exist.
    - (C2) The gain and the bias fit the input. A bias needs a gain, and a
      softmax has neither.
    - (C3) With `groups`, the norm is of the kind `layer` and runs from axis 1 to
      the last, and the groups divide axis 1.

    ```mlir
    %p = qfuse.normalize %x by <softmax from 1 to 1> : tensor<4x8xf32>
    %y = qfuse.normalize %x by <layer from 1 to 1 epsilon 1.0e-5 : f32>
        gain(%g : tensor<8xf32>) bias(%b : tensor<8xf32>) : tensor<4x8xf32>
    ```
  }];
  let arguments = (ins
    RankedTensorOf<[QFuse_Float]>:$input,
    QFuse_NormAttr:$norm,
    Optional<RankedTensorOf<[QFuse_Float]>>:$gain,
    Optional<RankedTensorOf<[QFuse_Float]>>:$bias,
    OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$groups
  );
  let results = (outs RankedTensorOf<[QFuse_Float]>:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$input, "NormAttr":$norm),
              "build($_builder, $_state, type, input, norm, {}, {}, {});">,
  ];
  let assemblyFormat = [{
    $input `by` $norm (`groups` $groups^)? (`gain` `(` $gain^ `:` type($gain) `)`)?
    (`bias` `(` $bias^ `:` type($bias) `)`)? attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def QFuse_TopKOp : QFuse_Op<"top_k", [Pure]> {
  let summary = "The indices of the largest or smallest elements, in order";
  let description = [{
    The result's extent along the axis says how many. Of equal elements the first
    comes first, and a NaN counts as the largest.

    - (C1) The axis exists, and the result is the input's shape, or shorter along it.
  }];
  let arguments = (ins QFuse_NumberTensor:$input, I64Attr:$axis, UnitAttr:$smallest);
  let results = (outs RankedTensorOf<[I64]>:$result);
  let assemblyFormat = [{
    $input `axis` $axis (`smallest` $smallest^)? attr-dict
    `:` type($input) `to` type($result)
  }];
  let hasVerifier = 1;
}

def QFuse_IndexTensor : RankedTensorOf<[I32, I64]>;
def QFuse_RankedData : RankedTensorOf<[QFuse_Float, QFuse_Code, AnyInteger]>;

def QFuse_GatherOp : QFuse_ShapedOp<"gather"> {
  let summary = "Pick elements by a tensor of indices for each axis";
  let description = [{
    NumPy's `input[i, j, ...]`: the indices broadcast to the result's shape. This
    covers slices, tiling, broadcasts and tables. A negative index counts from the
    end, and one that is still out of range is moved to the nearest element.

    - (C1) There is one tensor of indices for each axis, and at least one.
    - (C2) The result has the input's elements, with at most one scale.

    ```mlir
    %y = qfuse.gather %table[%ids, %columns]
        : (tensor<1000x8xf32>, tensor<4x1xi64>, tensor<8xi32>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins QFuse_RankedData:$input, Variadic<QFuse_IndexTensor>:$indices);
  let results = (outs QFuse_RankedData:$result);
  let assemblyFormat =
      "$input `[` $indices `]` attr-dict `:` functional-type(operands, results)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def QFuse_ScatterOp : QFuse_Op<"scatter", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Replace elements by a tensor of indices for each axis";
  let description = [{
    NumPy's `input[i, j, ...] = updates`, in row-major order of the updates. With
    `combine`, each update is joined to the element by that function of `math`. A
    negative index counts from the end, and one out of range changes nothing.

    - (C1) There is one tensor of indices for each axis, which broadcasts to the
      updates.
    - (C2) The updates have the input's elements.
    - (C3) The function is `add`, `mul`, `max` or `min`.
  }];
  let arguments = (ins QFuse_NumberTensor:$input, QFuse_NumberTensor:$updates,
                       Variadic<QFuse_IndexTensor>:$indices,
                       OptionalAttr<QFuse_MathKind>:$combine);
  let results = (outs QFuse_NumberTensor:$result);
  let assemblyFormat = [{
    $input `[` $indices `]` `=` $updates (`combine` $combine^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}
