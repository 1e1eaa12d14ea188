// Ops that only move elements. Part of Ops.td.

def QFuse_ConcatOp : QFuse_ShapedOp<"concat", [QFuse_Commutes<["getSeamAxis"]>]> {
  let summary = "Join tensors along an axis";
  let description = [{
    On codes, all inputs are on the result's grid, so this is a plain copy.

    - (C1) There is an input, and all agree in every extent but that of `axis`.

    ```mlir
    %y = qfuse.concat %a, %b axis 1 : (tensor<1x2x!q>, tensor<1x3x!q>) -> tensor<1x5x!q>
    ```
  }];
  let arguments = (ins Variadic<QFuse_DataTensor>:$inputs,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$axis);
  let results = (outs QFuse_DataTensor:$result);
  let assemblyFormat =
      "$inputs `axis` $axis attr-dict `:` functional-type(operands, results)";
  let hasFolder = 1;
}

def QFuse_SplitOp : QFuse_ShapedOp<"split", [QFuse_Commutes<["getSeamAxis"]>]> {
  let summary = "Cut a tensor along an axis";
  let description = [{
    The inverse of `concat`, with one result per element of `sizes`.

    - (C1) The sizes are not negative and add up to the extent of `axis`.
  }];
  let arguments = (ins QFuse_DataTensor:$input,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$axis,
                       DenseI64ArrayAttr:$sizes);
  let results = (outs Variadic<QFuse_DataTensor>:$outputs);
  let assemblyFormat = [{
    $input `axis` $axis `sizes` $sizes attr-dict `:` functional-type(operands, results)
  }];
  let hasFolder = 1;
}

def QFuse_ReshapeOp
    : QFuse_Op<"reshape", [Pure, QFuse_Commutes<["getResultAxis"]>]> {
  let summary = "The same elements in another shape";
  let description = [{
    Keeps the row-major order. This is also ONNX's Flatten, Squeeze and Unsqueeze.

    - (C1) The result has at most one dynamic extent, which takes the remainder.
    - (C2) The number of elements stays the same.
  }];
  let arguments = (ins QFuse_DataTensor:$input);
  let results = (outs RankedTensorOf<[QFuse_Float, QFuse_Code, AnyInteger]>:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def QFuse_TransposeOp
    : QFuse_ShapedOp<"transpose", [QFuse_Commutes<["getResultAxis"]>]> {
  let summary = "Permute the axes";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the input.

    - (C1) `permutation` names each axis of the input once.
  }];
  let arguments = (ins QFuse_DataTensor:$input, DenseI64ArrayAttr:$permutation);
  let results = (outs QFuse_DataTensor:$result);
  let assemblyFormat = [{
    $input `permutation` $permutation attr-dict `:` type($input) `to` type($result)
  }];
  let hasFolder = 1;
}

def QFuse_PadOp
    : QFuse_ShapedOp<"pad", [QFuse_Commutes<["getFill", "getResultAxis"]>]> {
  let summary = "Extend each axis";
  let description = [{
    `pads` lists what is added before each axis, then what is added after.
    `value` fills it in `constant` mode. It is a real number on codes too, so
    that zero pads with the zero point.

    - (C1) There are two pads per axis, and none is negative.
  }];
  let arguments = (ins QFuse_RealTensor:$input, DenseI64ArrayAttr:$pads,
                       QFuse_PadMode:$mode,
                       DefaultValuedAttr<F32Attr, "0.0">:$value);
  let results = (outs QFuse_RealTensor:$result);
  let assemblyFormat = [{
    $input $mode `pads` $pads (`value` $value^)?
    attr-dict `:` type($input) `to` type($result)
  }];
  let hasFolder = 1;
}
