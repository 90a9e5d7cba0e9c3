// The processor that code is generated for. Every tile and block size derives from these facts.
#pragma once

#include "fxmlir/target.h"

typedef struct CpuMachine {
  char *triple, *name, *features; // As LLVM spells them.
  int64_t vectorBytes, registers;
  int64_t level1Bytes, level2Bytes; // The data caches of one core.
  bool hasCheapMasks;               // A masked load or store costs no more than a plain one.
  char libraryLetter; // What the names of its functions in glibc's libmvec have, or 0 for none.
} CpuMachine;

// Describes this machine if `isa` is "native"; otherwise "avx2", "avx512" or "neon".
bool cpuMachineCreate(const char *isa, CpuMachine *machine, FxError *error);
void cpuMachineDestroy(CpuMachine *machine);
// Whether this machine can run code generated for `machine`.
bool cpuMachineIsRunnable(const CpuMachine *machine);

// How many elements of `dtype` one vector register holds. Types under 32 bits are widened.
static inline int64_t cpuLanes(const CpuMachine *machine, FxDtype dtype) {
  return machine->vectorBytes / (fxDtypeBytes(dtype) == 8 ? 8 : 4);
}
