// RUN: fx-opt %s --fx-annotate="host=aten.sin" | FileCheck %s --check-prefix=OP
// RUN: fx-opt %s --fx-annotate="host=aten.s?n.default" | FileCheck %s --check-prefix=OP
// RUN: fx-opt %s --fx-annotate="host=layers.1" | FileCheck %s --check-prefix=MODULE
// RUN: fx-opt %s --fx-annotate="host=pkg.Block" | FileCheck %s --check-prefix=MODULE
// RUN: fx-opt %s --fx-annotate="host=Block" | FileCheck %s --check-prefix=MODULE
// RUN: fx-opt %s --fx-annotate="host=aten.*,aten.cos" 2>&1 | FileCheck %s --check-prefix=ALL
// RUN: fx-opt %s --fx-annotate="host=layer.1,aten.sin,Blok" -o %t 2>&1 | FileCheck %s --check-prefix=TYPO

!t = tensor<4xf32>

// OP: "aten.sin.default"{{.*}}placement = "host"{{.*}}fx.reason = "it matches the host pattern 'aten.s
// OP-NOT: "host"
// OP: fx.graph private
// OP-NEXT: "aten.sin.default"{{.*}}placement = "host"

// MODULE-NOT: "host"
// MODULE: "aten.cos.default"{{.*}}{placement = "host", stream = 1 : i64}
// MODULE-NOT: "host"

// A placement stands, and a pattern that an earlier one shadows still counts as used.
// ALL-NOT: warning
// ALL: "aten.cos.default"{{.*}}the host pattern 'aten.*'
// ALL-NEXT: "aten.exp.default"{{.*}}placement = "device"
// ALL-NOT: fx.reason
// ALL-NEXT: fx.call_module

// TYPO: warning: the host pattern 'layer.1' matches nothing; the nearest names are 'layers.1', '
// TYPO-NOT: pattern 'aten.sin'
// TYPO: warning: the host pattern 'Blok' matches nothing; the nearest names are 'Block', '
fx.graph @forward(%x: !t) -> !t {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  %1 = fx.call_function "aten.cos.default"(%0) {fx.annotation = {stream = 1}, fx.modules = [["layers.1", "pkg.Block"]]} : (!t) -> !t
  %2 = fx.call_function "aten.exp.default"(%1) {fx.annotation = {placement = "device"}, fx.modules = [["layers.1", "pkg.Block"]]} : (!t) -> !t
  %3 = fx.call_module "head"(%2) {fx.body = @head} : (!t) -> !t
  fx.output %3 : !t
}
fx.graph private @head(%x: !t) -> !t {
  %0 = fx.call_function "aten.sin.default"(%x) : (!t) -> !t
  fx.output %0 : !t
}
