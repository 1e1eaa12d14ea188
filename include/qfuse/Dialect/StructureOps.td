// Supergroups, and nodes that are carried through unmodelled. Part of Ops.td.

def QFuse_SupergroupOp : QFuse_Op<"supergroup", [IsolatedFromAbove,
    RecursiveMemoryEffects, SingleBlock,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getDefaultDialect"]>]> {
  let summary = "Ops that run as one kernel";
  let description = [{
    Means its body, so forming or inlining one changes no value. Inputs and
    results may be floats or codes, and one value may be yielded on several
    grids. Constants stay outside and come in as inputs.

    - (C1) The body's arguments and yielded values match the inputs and results.
    - (C2) The body holds at most one layer and no other supergroup.

    ```mlir
    %y = qfuse.supergroup(%a = %x : tensor<8x!q>) -> tensor<8x!q> {
      %0 = dequantize %a : tensor<8x!q> to tensor<8xf32>
      %1 = sigmoid %0 : tensor<8xf32>
      %2 = quantize %1 : tensor<8xf32> to tensor<8x!q>
      yield %2 : tensor<8x!q>
    }
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The convolution or matrix product in the body, or null.
    WeightedOpInterface getLayer();
  }];
}

def QFuse_YieldOp
    : QFuse_Op<"yield", [HasParent<"SupergroupOp">, Pure, ReturnLike, Terminator]> {
  let summary = "The results of a supergroup";
  let arguments = (ins Variadic<AnyTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def QFuse_OpaqueOp : QFuse_Op<"opaque"> {
  let summary = "A node that the dialect does not model";
  let description = [{
    Goes back out as it came in, and nothing moves across it. `op_type` is ONNX's
    name for it; `node` is the importer's own record, which passes never read. The
    inputs include outer values that the node's subgraphs read. An input that
    holds codes is read as its storage integers.

    With `reads`, the node has one input, of which it looks only at the `shape`,
    or at the `order` of the elements as ArgMax does. Codes serve it as well as
    floats do.

    ```mlir
    %y = qfuse.opaque "Mish"(%x) : (tensor<8xf32>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins StrAttr:$op_type, Variadic<AnyType>:$inputs,
                       OptionalAttr<AnyAttr>:$node,
                       OptionalAttr<QFuse_Reads>:$reads);
  let results = (outs Variadic<AnyType>:$outputs);
  let builders = [
    OpBuilder<(ins "::mlir::TypeRange":$types, "::llvm::StringRef":$opType,
                   "::mlir::ValueRange":$inputs, "::mlir::Attribute":$node),
              "build($_builder, $_state, types, opType, inputs, node, nullptr);">,
  ];
  let assemblyFormat = [{
    $op_type `(` $inputs `)` (`reads` $reads^)?
    attr-dict `:` functional-type($inputs, $outputs)
  }];
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    /// Whether the node is of another domain than ONNX's own. The name then
    /// starts with that domain, and the node may have effects.
    bool isCustom() { return getOpType().contains('.'); }
  }];
}

def QFuse_PickOp : QFuse_Op<"pick", [Pure,
    QFuse_Commutes<["getDataOperands", "keepsAllValues", "getResultAxis",
                    "getSourceIndices"]>]> {
  let summary = "An unmodelled node that only picks elements";
  let description = [{
    An `opaque` of which one thing is known: every element of its results is an
    element of the inputs listed in `data`, chosen by position or by order. So
    it commutes with quantization. Slice, Gather, nearest Resize, ReduceMax and
    reshapes to a computed shape are of this kind.

    `axes` gives, per axis of the data, the result axis that runs along it,
    or -1. `indices` may give, per axis of the data, the indices that are picked
    along it; without them a kept axis is unchanged. Where that accounts for every
    axis, it tells each element of the result, and a back end can compile the op.
    `all` says that no element is left out.

    - (C1) `data` lists at least one input, in increasing order.

    ```mlir
    %y = qfuse.pick "Gather"(%x, %i) data [0] axes [0, -1]
        : (tensor<4x8x!q>, tensor<2xi64>) -> tensor<4x2x!q>
    ```
  }];
  let arguments = (ins StrAttr:$op_type, Variadic<AnyType>:$inputs,
                       DenseI64ArrayAttr:$data,
                       OptionalAttr<DenseI64ArrayAttr>:$axes, UnitAttr:$all,
                       OptionalAttr<AnyAttr>:$node,
                       OptionalAttr<TypedArrayAttrBase<DenseI64ArrayAttr,
                                                       "indices per axis">>:$indices);
  let results = (outs Variadic<QFuse_RealTensor>:$outputs);
  let assemblyFormat = [{
    $op_type `(` $inputs `)` `data` $data (`axes` $axes^)?
    (`indices` $indices^)? (`all` $all^)? attr-dict `:` functional-type($inputs, $outputs)
  }];
  let hasVerifier = 1;
}
