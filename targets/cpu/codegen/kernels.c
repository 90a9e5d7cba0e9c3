// The kernels of a launch. Each is emitted into a module of its own and kept as bitcode, which both
// shows when two are the same and carries them to the threads that compile them.
#include "targets/cpu/codegen/emit.h"

#include <llvm-c/BitWriter.h>
#include <string.h>

typedef struct Kernel {
  int64_t number;
  LLVMMemoryBufferRef bitcode;
} Kernel;

struct CpuKernels {
  FxArena *arena;
  CpuEmitter emitter;
  FX_VECTOR(const Kernel *) all;
  FxMap byBitcode, byShape;
};

CpuKernels *cpuKernelsCreate(FxArena *arena, const CpuMachine *machine) {
  CpuKernels *kernels = FX_NEW(arena, CpuKernels, 1);
  LLVMContextRef context = LLVMContextCreate();
  *kernels =
      (CpuKernels){arena, {machine, context, .builder = LLVMCreateBuilderInContext(context)}};
  return kernels;
}

void cpuKernelsDestroy(CpuKernels *kernels) {
  FX_EACH (kernel, kernels->all)
    LLVMDisposeMemoryBuffer((*kernel)->bitcode);
  LLVMDisposeBuilder(kernels->emitter.builder);
  LLVMContextDispose(kernels->emitter.context);
}

int64_t cpuKernelCount(const CpuKernels *kernels) { return (int64_t)kernels->all.count; }

LLVMMemoryBufferRef cpuKernelBitcode(const CpuKernels *kernels, int64_t number) {
  return kernels->all.items[number]->bitcode;
}

static CpuEmitter *beginKernel(CpuKernels *kernels) {
  CpuEmitter *e = &kernels->emitter;
  e->module = LLVMModuleCreateWithNameInContext("", e->context);
  LLVMTypeRef pointer = LLVMPointerTypeInContext(e->context, 0);
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e->context), &pointer, 1, false);
  e->function = LLVMAddFunction(e->module, "k", type);
  e->argument = LLVMGetParam(e->function, 0);
  const char *name = "nounwind";
  unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
  LLVMAddAttributeAtIndex(e->function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                          LLVMCreateEnumAttribute(e->context, kind, 0));
  LLVMPositionBuilderAtEnd(e->builder, cpuBlock(e));
  return e;
}

static Kernel *endKernel(CpuKernels *kernels) {
  LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(kernels->emitter.module);
  LLVMDisposeModule(kernels->emitter.module);
  void **slot = fxMapSlotBytes(kernels->arena, &kernels->byBitcode, LLVMGetBufferStart(bitcode),
                               LLVMGetBufferSize(bitcode));
  if (*slot) {
    LLVMDisposeMemoryBuffer(bitcode);
  } else {
    *slot =
        fxArenaCopy(kernels->arena, &(Kernel){cpuKernelCount(kernels), bitcode}, sizeof(Kernel));
    FX_PUSH(kernels->arena, kernels->all, (const Kernel *)*slot);
  }
  return *slot;
}

int64_t cpuAddNestKernel(CpuKernels *kernels, const ArrayNest *nest) {
  cpuEmitNest(beginKernel(kernels), nest);
  return endKernel(kernels)->number;
}

int64_t cpuAddTileKernel(CpuKernels *kernels, CpuTileShape shape) {
  void **slot = fxMapSlotBytes(kernels->arena, &kernels->byShape, &shape, sizeof shape);
  if (!*slot) {
    cpuEmitTile(beginKernel(kernels), shape);
    *slot = endKernel(kernels);
  }
  return ((const Kernel *)*slot)->number;
}

int64_t cpuAddCopyKernel(CpuKernels *kernels, CpuCopyShape shape) {
  cpuEmitCopy(beginKernel(kernels), shape);
  return endKernel(kernels)->number;
}
