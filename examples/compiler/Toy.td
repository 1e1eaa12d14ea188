// A dialect whose ops join qfuse's passes, each through one of its interfaces.

include "mlir/Interfaces/SideEffectInterfaces.td"
include "qfuse/Dialect/Interfaces.td"

def Toy_Dialect : Dialect {
  let name = "toy";
  let cppNamespace = "::toy";
}

def Toy_RollOp : Op<Toy_Dialect, "roll", [
    Pure, DeclareOpInterfaceMethods<QFuse_CommutingOpInterface, ["getResultAxis"]>]> {
  let summary = "Rotate the elements along an axis by one place";
  let arguments = (ins AnyRankedTensor:$input, I32Attr:$axis);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input `axis` $axis attr-dict `:` functional-type($input, $result)";
}

def Toy_ConvOp : Op<Toy_Dialect, "conv", [
    Pure, DeclareOpInterfaceMethods<QFuse_WeightedOpInterface>]> {
  let summary = "A 1x1 convolution with the channels last";
  let description = "The input is `[N, H, W, C]`, the weight `[C, K]` and the bias `[K]`.";
  let arguments = (ins 4DTensorOf<[F32]>:$input, 2DTensorOf<[F32]>:$weight,
                       Optional<1DTensorOf<[F32]>>:$bias);
  let results = (outs 4DTensorOf<[F32]>:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Toy_MaxOp : Op<Toy_Dialect, "max", [Pure, QFuse_CommutingOpInterface,
    DeclareOpInterfaceMethods<QFuse_PointwiseOpInterface>]> {
  let summary = "The larger of two elements, which may be floats or codes";
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let extraClassDeclaration = "bool keepsAllValues() { return false; }";
}
