// A dialect with one op, which joins qfuse's propagation.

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
