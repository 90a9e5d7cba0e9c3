// RUN: %bin/fx-lsp-server --lit-test < %s | FileCheck %s
{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"capabilities": {}}}
// -----
{"jsonrpc": "2.0", "method": "textDocument/didOpen", "params": {"textDocument": {
  "uri": "test:///bad.mlir", "languageId": "mlir", "version": 1,
  "text": "fx.graph @f() {\n  fx.call_function \"f\"(mean) : () -> ()\n  fx.output\n}"}}}
// CHECK: "message": "{{.*}}'mean' is not an argument; text needs quotes"
// CHECK: "line": 1
// -----
{"jsonrpc": "2.0", "method": "textDocument/didOpen", "params": {"textDocument": {
  "uri": "test:///good.mlir", "languageId": "mlir", "version": 1,
  "text": "fx.graph @f(%x: tensor<f32>) {\n  %y = device.sin %x : tensor<f32>\n  fx.output\n}"}}}
// CHECK: "diagnostics": []
// -----
{"jsonrpc": "2.0", "id": 1, "method": "textDocument/hover", "params": {
  "textDocument": {"uri": "test:///good.mlir"}, "position": {"line": 1, "character": 10}}}
// CHECK: "id": 1
// CHECK: "value": "\"device.sin\"
// -----
{"jsonrpc": "2.0", "id": 2, "method": "shutdown"}
// -----
{"jsonrpc": "2.0", "method": "exit"}
