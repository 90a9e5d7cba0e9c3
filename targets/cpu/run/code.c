// Makes a plan's object files callable.
#include "support/error.h"
#include "targets/cpu/codegen/codegen.h"
#include "targets/cpu/run/run.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <string.h>

static bool check(LLVMErrorRef failure, FxError *error) {
  if (!failure)
    return true;
  char *message = LLVMGetErrorMessage(failure);
  fxFail(error, FX_ERROR_FAILED, "cannot load kernels: %s", message);
  LLVMDisposeErrorMessage(message);
  return false;
}

static bool addVectorLibrary(CpuCode *code, FxError *error) {
  LLVMOrcDefinitionGeneratorRef library;
  if (!check(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&library, "libmvec.so.1", 0, nullptr,
                                                               nullptr),
             error))
    return false;
  LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(code->jit), library);
  return true;
}

bool cpuLinkCode(FxArena *arena, const CpuMachine *machine, const char *objects, int64_t bytes,
                 const int64_t *symbols, int64_t kernelCount, CpuCode *code, FxError *error) {
  cpuInitializeLlvm();
  bool succeeded = check(LLVMOrcCreateLLJIT(&code->jit, nullptr), error) &&
                   (!machine->libraryLetter || addVectorLibrary(code, error));
  for (int64_t offset = 0, length; succeeded && offset < bytes; offset += length) {
    memcpy(&length, objects + offset, sizeof length);
    offset += sizeof length;
    LLVMMemoryBufferRef object =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(objects + offset, length, "");
    succeeded =
        check(LLVMOrcLLJITAddObjectFile(code->jit, LLVMOrcLLJITGetMainJITDylib(code->jit), object),
              error);
  }
  code->kernels = FX_NEW(arena, typeof(*code->kernels), kernelCount);
  for (int64_t i = 0; succeeded && i < kernelCount; i++) {
    LLVMOrcExecutorAddress address;
    succeeded = check(
        LLVMOrcLLJITLookup(code->jit, &address, fxArenaFormat(arena, "k%ld", symbols[i])), error);
    memcpy((void *)&code->kernels[i], &address, sizeof address);
  }
  return succeeded;
}

void cpuUnlinkCode(CpuCode *code) {
  if (code->jit)
    check(LLVMOrcDisposeLLJIT(code->jit), &(FxError){});
}
