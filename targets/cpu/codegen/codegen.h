// Turns nests and tile shapes into machine code. Kernels that come out the same are compiled once.
#pragma once

#include "targets/cpu/plan.h"
#include "targets/cpu/schedule/arrange.h"

#include <pthread.h>

typedef struct CpuKernels CpuKernels;
typedef FX_VECTOR(int64_t) CpuArguments;

typedef struct CpuTileShape {
  FxDtype rowDtype, dtype; // Of the operand read in place; and of the lanes and the sums.
  int64_t rows, units;
  CpuTileKind kind;
  int64_t hasWindows;
  CpuSupply supply;
  int64_t rowStride, depthStride, lanePitch; // Those of every CpuTile that it gets, or 0.
  int64_t isFull;                            // It never gets fewer rows than it has.
  int64_t takesPairs; // Of steps of depth, which halves the loads of a tile that is one unit wide.
  int64_t mayReadInPlace;    // Otherwise its lanes are always packed.
  const ArrayNest *epilogue; // One loop of rows, and one of lanes in whole vectors.
} CpuTileShape;

typedef struct CpuCopyShape {
  FxDtype from, to;
  int64_t transposes;
} CpuCopyShape;

CpuKernels *cpuKernelsCreate(FxArena *arena, const CpuMachine *machine);
void cpuKernelsDestroy(CpuKernels *kernels);
// The buffers that a call of `nest` must pass, in order.
CpuArguments cpuNestBuffers(const ArrayNest *nest);
// Each returns the number of the kernel.
int64_t cpuAddNestKernel(CpuKernels *kernels, const ArrayNest *nest);
int64_t cpuAddTileKernel(CpuKernels *kernels, CpuTileShape shape);
int64_t cpuAddCopyKernel(CpuKernels *kernels, CpuCopyShape shape);
int64_t cpuKernelCount(const CpuKernels *kernels);
// The kernels, as bitcode of a function "k". Each lives as long as `kernels`.
struct LLVMOpaqueMemoryBuffer *cpuKernelBitcode(const CpuKernels *kernels, int64_t number);

// compile.c

// The code that has been compiled for one machine, so that launches share their equal kernels. It
// starts as zeros.
typedef struct CpuCodeCache {
  pthread_mutex_t lock;
  FxArena arena;
  FxMap byBitcode;
  int64_t count, bytes;
} CpuCodeCache;

// Appends the sections CPU_SYMBOLS and CPU_OBJECTS.
bool cpuCompileKernels(const CpuKernels *kernels, const CpuMachine *machine, CpuCodeCache *cache,
                       FxArena *arena, FxText *symbols, FxText *objects, FxError *error);
// Appends the code as text to the file `path`.
bool cpuWriteAssembly(const CpuKernels *kernels, const CpuMachine *machine, const char *path,
                      FxError *error);
// Registers LLVM's backends, once.
void cpuInitializeLlvm();
