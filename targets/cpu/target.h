// The `cpu` target: code generated in process, for the machine that it runs on.
//
// graph/ reads a launch and decides what to fuse, schedule/ makes loop nests and steps of it,
// codegen/ turns the nests into machine code, and run/ runs the steps. plan.h is what passes from
// the first three to the last.
#pragma once

#include "fxmlir/target.h"

// Its options are `isa` (native, avx2, avx512 or neon) and `assembly` (a file to append it to).
const FxTarget *fxCpuTarget(void);
