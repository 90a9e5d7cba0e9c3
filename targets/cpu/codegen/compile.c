// Compiles the kernels that are new, in parallel. Their IR is already vectorised and hoisted, so
// only LLVM's code generator runs on it.
#include "support/error.h"
#include "targets/cpu/codegen/codegen.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Core.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <sched.h>
#include <stdio.h>

// A thread takes about as long to start as this many kernels take to compile.
static constexpr int64_t kernelsPerThread = 2;
static constexpr int64_t mostThreads = 16;
// A cache that has grown past this starts again.
static constexpr int64_t mostCachedBytes = 1 << 20;

// Kernel `symbol` is the function "k<symbol>" of an object file.
typedef struct Code {
  int64_t symbol;
  LLVMMemoryBufferRef bitcode; // Until it is compiled.
  const FxText *object;
} Code;

// One thread's part: every `step`th kernel from `first`.
typedef struct Share {
  const CpuMachine *machine;
  Code *const *kernels;
  size_t first, step, count;
  LLVMCodeGenFileType format;
  pthread_t thread;
  bool isStarted;
  LLVMMemoryBufferRef output;
  char *message;
} Share;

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

static LLVMModuleRef linkShare(const Share *share, LLVMContextRef context) {
  LLVMModuleRef linked = LLVMModuleCreateWithNameInContext("kernels", context), module;
  for (size_t i = share->first; i < share->count; i += share->step) {
    LLVMParseBitcodeInContext2(context, share->kernels[i]->bitcode, &module);
    char name[32];
    size_t length = (size_t)snprintf(name, sizeof name, "k%ld", share->kernels[i]->symbol);
    LLVMSetValueName2(LLVMGetNamedFunction(module, "k"), name, length);
    LLVMLinkModules2(linked, module);
  }
  return linked;
}

static void *compileShare(void *data) {
  Share *share = data;
  const CpuMachine *machine = share->machine;
  LLVMTargetRef backend;
  cpuInitializeLlvm();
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

// Moves the output of a share to `text`.
static bool finishShare(Share *share, FxArena *arena, FxText *text, FxError *error) {
  bool succeeded = !share->message || fxFail(error, FX_ERROR_FAILED, "LLVM: %s", share->message);
  if (succeeded)
    fxTextAppend(arena, text, LLVMGetBufferStart(share->output), LLVMGetBufferSize(share->output));
  LLVMDisposeMessage(share->message);
  LLVMDisposeMemoryBuffer(share->output);
  return succeeded;
}

bool cpuWriteAssembly(const CpuKernels *kernels, const CpuMachine *machine, const char *path,
                      FxError *error) {
  FILE *file = fopen(path, "a");
  if (!file)
    return fxFail(error, FX_ERROR_FAILED, "cannot write assembly to %s: %m", path);
  FxArena arena = {};
  FX_VECTOR(Code *) all = {};
  for (int64_t i = 0; i < cpuKernelCount(kernels); i++)
    FX_PUSH(&arena, all,
            (Code *)fxArenaCopy(&arena, &(Code){i, cpuKernelBitcode(kernels, i)}, sizeof(Code)));
  Share share = {machine, all.items, 0, 1, all.count, LLVMAssemblyFile};
  compileShare(&share);
  FxText text = {};
  bool succeeded = finishShare(&share, &arena, &text, error);
  if (succeeded)
    fwrite(text.items, 1, text.count, file);
  fclose(file);
  fxArenaFree(&arena);
  return succeeded;
}

static bool compileAll(const CpuMachine *machine, Code *const *kernels, size_t count,
                       CpuCodeCache *cache, FxError *error) {
  cpu_set_t cores;
  int64_t threads = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
  threads = cpuMin(cpuMin(threads, mostThreads), cpuCeilDiv((int64_t)count, kernelsPerThread));
  Share shares[mostThreads];
  for (int64_t i = 0; i < threads; i++) {
    shares[i] = (Share){machine, kernels, i, threads, count, LLVMObjectFile};
    bool isStarted = i && !pthread_create(&shares[i].thread, nullptr, compileShare, &shares[i]);
    shares[i].isStarted = isStarted;
  }
  bool succeeded = true;
  for (Share *share = shares; share != shares + threads; share++) {
    if (share->isStarted)
      pthread_join(share->thread, nullptr);
    else
      compileShare(share);
    FxText *object = FX_NEW(&cache->arena, FxText, 1);
    succeeded &= finishShare(share, &cache->arena, object, error);
    cache->bytes += (int64_t)object->count;
    for (size_t i = share->first; i < count; i += share->step)
      kernels[i]->object = object;
  }
  return succeeded;
}

static void appendWord(FxArena *arena, FxText *text, int64_t word) {
  fxTextAppend(arena, text, (const char *)&word, sizeof word);
}

bool cpuCompileKernels(const CpuKernels *kernels, const CpuMachine *machine, CpuCodeCache *cache,
                       FxArena *arena, FxText *symbols, FxText *objects, FxError *error) {
  FX_VECTOR(Code *) all = {}, missing = {};
  pthread_mutex_lock(&cache->lock);
  for (int64_t i = 0; i < cpuKernelCount(kernels); i++) {
    LLVMMemoryBufferRef bitcode = cpuKernelBitcode(kernels, i);
    size_t bytes = LLVMGetBufferSize(bitcode);
    void **slot =
        fxMapSlotBytes(&cache->arena, &cache->byBitcode, LLVMGetBufferStart(bitcode), bytes);
    if (!*slot) {
      *slot = fxArenaCopy(&cache->arena, &(Code){cache->count++, bitcode}, sizeof(Code));
      cache->bytes += (int64_t)bytes;
      FX_PUSH(arena, missing, (Code *)*slot);
    }
    FX_PUSH(arena, all, (Code *)*slot);
  }
  bool succeeded = compileAll(machine, missing.items, missing.count, cache, error);
  FxMap written = {};
  for (size_t i = 0; succeeded && i < all.count; i++) {
    const FxText *object = all.items[i]->object;
    appendWord(arena, symbols, all.items[i]->symbol);
    void **slot = fxMapSlot(arena, &written, object);
    if (!*slot) {
      appendWord(arena, objects, (int64_t)object->count);
      fxTextAppend(arena, objects, object->items, object->count);
    }
    *slot = all.items[i];
  }
  if (!succeeded || cache->bytes > mostCachedBytes) {
    fxArenaFree(&cache->arena);
    cache->byBitcode = (FxMap){};
    cache->count = cache->bytes = 0;
  }
  pthread_mutex_unlock(&cache->lock);
  return succeeded;
}
