// The language server parses the dialect, and reports what its verifier finds.
// RUN: grep '^// {"' %s | sed 's,^// ,,; s,$,\n// -----,' | qfuse-lsp-server --lit-test | FileCheck %s

// {"jsonrpc":"2.0","id":0,"method":"initialize","params":{"capabilities":{}}}
// {"jsonrpc":"2.0","method":"textDocument/didOpen","params":{"textDocument":{"uri":"test:///a.mlir","languageId":"mlir","version":1,"text":"func.func @f(%x: tensor<2xf32>) {\n%0 = qfuse.clamp %x min 1.0 max 0.0 : tensor<2xf32>\nreturn\n}"}}}
// {"jsonrpc":"2.0","id":1,"method":"shutdown"}
// {"jsonrpc":"2.0","method":"exit"}

// CHECK: "message": "'qfuse.clamp' op (C1) needs min <= max"
