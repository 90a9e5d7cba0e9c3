// Turns nests and tile shapes into machine code. Kernels that come out the same are compiled once.
#pragma once

#include "targets/cpu/schedule/nest.h"

typedef struct CpuKernels CpuKernels;
typedef FX_VECTOR(int64_t) CpuArguments;

typedef struct CpuTileShape {
  FxDtype rowDtype, dtype; // Of the operand read in place; and of the lanes and the sums.
  int64_t rows, units;
  CpuTileKind kind;
} CpuTileShape;

typedef struct CpuCopyShape {
  FxDtype from, to;
  int64_t transposes;
} CpuCopyShape;

CpuKernels *cpuKernelsCreate(FxArena *arena, const CpuMachine *machine);
void cpuKernelsDestroy(CpuKernels *kernels);
// Each returns the number of the kernel. `buffers` gets those that a call must pass, in order.
int64_t cpuAddNestKernel(CpuKernels *kernels, const CpuNest *nest, CpuArguments *buffers);
int64_t cpuAddTileKernel(CpuKernels *kernels, CpuTileShape shape);
int64_t cpuAddCopyKernel(CpuKernels *kernels, CpuCopyShape shape);
int64_t cpuKernelCount(const CpuKernels *kernels);
// Appends the section CPU_OBJECTS to `objects`. If `assembly` is not null, it names a file that
// the code is appended to as text.
bool cpuCompileKernels(CpuKernels *kernels, const char *assembly, FxText *objects, FxError *error);
// Registers LLVM's backends, once.
void cpuInitializeLlvm();
