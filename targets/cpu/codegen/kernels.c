// The kernels of a launch. Each is emitted into a module of its own and kept as bitcode, which both
// shows when two are the same and carries them to the threads that compile them. The IR is already
// vectorised and hoisted, so only LLVM's code generator runs on it.
#include "support/error.h"
#include "targets/cpu/codegen/emit.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

// A thread takes about as long to start as this many kernels take to compile.
static constexpr int64_t kernelsPerThread = 2;
static constexpr int64_t mostThreads = 16;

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

static void registerBackends() {
  LLVMInitializeAllTargetInfos();
  LLVMInitializeAllTargets();
  LLVMInitializeAllTargetMCs();
  LLVMInitializeAllAsmPrinters();
}

void cpuInitializeLlvm() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, registerBackends);
}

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

int64_t cpuAddNestKernel(CpuKernels *kernels, const CpuNest *nest, CpuArguments *buffers) {
  cpuEmitNest(beginKernel(kernels), nest, buffers);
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
  static_assert(sizeof shape != sizeof(CpuTileShape));
  void **slot = fxMapSlotBytes(kernels->arena, &kernels->byShape, &shape, sizeof shape);
  if (!*slot) {
    cpuEmitCopy(beginKernel(kernels), shape);
    *slot = endKernel(kernels);
  }
  return ((const Kernel *)*slot)->number;
}

// One thread's part: every `count`th kernel from `first`.
typedef struct Share {
  const CpuKernels *kernels;
  size_t first, count;
  LLVMCodeGenFileType format;
  pthread_t thread;
  bool isStarted;
  LLVMMemoryBufferRef output;
  char *message;
} Share;

static LLVMModuleRef linkShare(const Share *share, LLVMContextRef context) {
  LLVMModuleRef linked = LLVMModuleCreateWithNameInContext("kernels", context), module;
  for (size_t i = share->first; i < share->kernels->all.count; i += share->count) {
    LLVMParseBitcodeInContext2(context, share->kernels->all.items[i]->bitcode, &module);
    char name[32];
    size_t length = (size_t)snprintf(name, sizeof name, "k%zu", i);
    LLVMSetValueName2(LLVMGetNamedFunction(module, "k"), name, length);
    LLVMLinkModules2(linked, module);
  }
  return linked;
}

static void *compileShare(void *data) {
  Share *share = data;
  const CpuMachine *machine = share->kernels->emitter.machine;
  LLVMTargetRef backend;
  if (LLVMGetTargetFromTriple(machine->triple, &backend, &share->message))
    return nullptr;
  LLVMTargetMachineRef generator =
      LLVMCreateTargetMachine(backend, machine->triple, machine->name, machine->features,
                              LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = linkShare(share, context);
  LLVMSetTarget(module, machine->triple);
  LLVMTargetMachineEmitToMemoryBuffer(generator, module, share->format, &share->message,
                                      &share->output);
  LLVMContextDispose(context);
  LLVMDisposeTargetMachine(generator);
  return nullptr;
}

static bool finishShare(Share *share, FxError *error) {
  bool succeeded = !share->message || fxFail(error, FX_ERROR_FAILED, "LLVM: %s", share->message);
  LLVMDisposeMessage(share->message);
  LLVMDisposeMemoryBuffer(share->output);
  return succeeded;
}

static bool writeAssembly(const CpuKernels *kernels, const char *path, FxError *error) {
  FILE *file = fopen(path, "a");
  if (!file)
    return fxFail(error, FX_ERROR_FAILED, "cannot write assembly to %s: %m", path);
  Share all = {kernels, 0, 1, LLVMAssemblyFile};
  compileShare(&all);
  if (all.output)
    fwrite(LLVMGetBufferStart(all.output), 1, LLVMGetBufferSize(all.output), file);
  fclose(file);
  return finishShare(&all, error);
}

bool cpuCompileKernels(CpuKernels *kernels, const char *assembly, FxText *objects, FxError *error) {
  cpuInitializeLlvm();
  cpu_set_t cores;
  int64_t count = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
  count = cpuMin(cpuMin(count, mostThreads), cpuCeilDiv(cpuKernelCount(kernels), kernelsPerThread));
  Share shares[mostThreads];
  for (int64_t i = 0; i < count; i++) {
    shares[i] = (Share){kernels, i, count, LLVMObjectFile};
    bool isStarted = i && !pthread_create(&shares[i].thread, nullptr, compileShare, &shares[i]);
    shares[i].isStarted = isStarted;
  }
  bool succeeded = true;
  for (int64_t i = 0; i < count; i++) {
    Share *share = &shares[i];
    if (share->isStarted)
      pthread_join(share->thread, nullptr);
    else
      compileShare(share);
    int64_t bytes = share->output ? (int64_t)LLVMGetBufferSize(share->output) : 0;
    fxTextAppend(kernels->arena, objects, (const char *)&bytes, sizeof bytes);
    if (bytes)
      fxTextAppend(kernels->arena, objects, LLVMGetBufferStart(share->output), bytes);
    succeeded &= finishShare(share, error);
  }
  return succeeded && (!assembly || writeAssembly(kernels, assembly, error));
}
