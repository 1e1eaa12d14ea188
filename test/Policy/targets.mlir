// What fuses is the target's choice.
// RUN: split-file %s %t
// RUN: qfuse-opt %t/model.mlir --qfuse-fuse-supergroups | FileCheck %s --check-prefix=GENERIC
// RUN: qfuse-opt %t/model.mlir --qfuse-fuse-supergroups=target=cuda | FileCheck %s --check-prefix=CUDA
// RUN: qfuse-opt %t/model.mlir --qfuse-fuse-supergroups=target=%t/version1.json -o %t/plain
// RUN: FileCheck %s --check-prefix=OWN --input-file %t/plain

// GENERIC: reason = "matmul + tanh + mul"
// GENERIC: reason = "sigmoid"
// CUDA:    reason = "matmul + tanh + mul + sigmoid"
// The longer pattern fails at its last step, so the shorter one holds.
// OWN:     reason = "matmul + tanh"
// OWN:     qfuse.mul
// OWN:     qfuse.sigmoid

// A byte order mark and CRLF change nothing.
// RUN: printf '\357\273\277' > %t/windows.json
// RUN: sed 's/$/\r/' %t/version1.json >> %t/windows.json
// RUN: qfuse-opt %t/model.mlir --qfuse-fuse-supergroups=target=%t/windows.json | diff %t/plain -

// A file needs only the keys in which it differs from its base.
// RUN: qfuse-opt %t/model.mlir --qfuse-fuse-supergroups=target=%t/derived.json | FileCheck %s --check-prefix=CUDA

// RUN: not qfuse-opt %t/model.mlir --qfuse-optimize=target=%t/rewrite.json 2>&1 | FileCheck %s --check-prefix=REWRITE
// REWRITE: 'pad' is not one of the rewrites
// RUN: not qfuse-opt %t/model.mlir --qfuse-optimize=target=%t/type.json 2>&1 | FileCheck %s --check-prefix=TYPE
// TYPE: expected int8, uint8 or any at target.activation_type
// RUN: not qfuse-opt %t/model.mlir --qfuse-optimize=target=tpu 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: target 'tpu': it is neither a file nor one of generic, cuda
// RUN: not qfuse-opt %t/model.mlir --qfuse-optimize=target=%t/key.json 2>&1 | FileCheck %s --check-prefix=KEY
// KEY: unknown key at target.max_lost_bit
// RUN: not qfuse-opt %t/model.mlir --qfuse-optimize=target=%t/op.json 2>&1 | FileCheck %s --check-prefix=OP
// OP: 'Relu' is neither a set nor an op
// RUN: not qfuse-opt %t/model.mlir --qfuse-optimize=target=%t/future.json 2>&1 | FileCheck %s --check-prefix=FUTURE
// FUTURE: expected 1 at target.version

//--- model.mlir
!f = tensor<2x2xf32>
func.func @main(%x: !f) -> !f {
  %0 = qfuse.matmul %x, %x : (!f, !f) -> !f
  %1 = qfuse.tanh %0 : !f
  %2 = qfuse.mul %1, %x : (!f, !f) -> !f
  %3 = qfuse.sigmoid %2 : !f
  return %3 : !f
}

//--- version1.json
{
  "version": 1,
  "name": "own",
  "sets": {"smooth": ["tanh", "sigmoid"]},
  "supergroups": [["matmul", "add?", "smooth*"], ["matmul", "smooth", "mul", "clamp"]],
  "quantized_inputs": ["matmul"],
  "max_lost_bits": 1.5
}

//--- derived.json
{"version": 1, "name": "", "base": "cuda", "activation_type": "uint8"}

//--- rewrite.json
{"version": 1, "name": "", "base": "cuda", "rewrites": ["pad"]}

//--- type.json
{"version": 1, "name": "", "base": "cuda", "activation_type": "fp8"}

//--- key.json
{"version": 1, "name": "", "supergroups": [], "max_lost_bit": 1}

//--- op.json
{"version": 1, "name": "", "supergroups": [["conv", "Relu"]]}

//--- future.json
{"version": 2}
