#include "targets/cpu/machine.h"

#include "support/arena.h"
#include "support/error.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <string.h>
#include <unistd.h>

// Widest first. `feature` is what a processor of that kind has.
static const struct InstructionSet {
  const char *isa, *triple, *name, *feature;
  int64_t vectorBytes, registers;
  char libraryLetter;
} instructionSets[] = {
    {"avx512", "x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512vl", 64, 32, 'e'},
    {"avx2", "x86_64-unknown-linux-gnu", "x86-64-v3", "+avx2", 32, 16, 'd'},
    {"neon", "aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32},
};

static int64_t cacheBytes(int level, int64_t ifUnreported) {
  long bytes = sysconf(level);
  return bytes > 0 ? bytes : ifUnreported;
}

bool cpuMachineCreate(const char *isa, CpuMachine *machine, FxError *error) {
  *machine = (CpuMachine){.vectorBytes = 16,
                          .registers = 16,
                          .level1Bytes = cacheBytes(_SC_LEVEL1_DCACHE_SIZE, 32 << 10),
                          .level2Bytes = cacheBytes(_SC_LEVEL2_CACHE_SIZE, 512 << 10)};
  bool isNative = !strcmp(isa, "native");
  if (isNative) {
    machine->triple = LLVMGetDefaultTargetTriple();
    machine->name = LLVMGetHostCPUName();
    machine->features = LLVMGetHostCPUFeatures();
  }
  for (size_t i = 0; i < FX_COUNT(instructionSets); i++) {
    const struct InstructionSet *set = &instructionSets[i];
    if (isNative ? !strstr(machine->features, set->feature) : strcmp(isa, set->isa) != 0)
      continue;
    machine->vectorBytes = set->vectorBytes;
    machine->registers = set->registers;
    machine->libraryLetter = set->libraryLetter;
    machine->hasCheapMasks = set->vectorBytes == 64;
    if (!isNative) {
      machine->triple = LLVMCreateMessage(set->triple);
      machine->name = LLVMCreateMessage(set->name);
      machine->features = LLVMCreateMessage(set->feature);
    }
    break;
  }
  return machine->triple ||
         fxFail(error, FX_ERROR_FAILED, "isa is '%s', not native, avx2, avx512 or neon", isa);
}

void cpuMachineDestroy(CpuMachine *machine) {
  LLVMDisposeMessage(machine->triple);
  LLVMDisposeMessage(machine->name);
  LLVMDisposeMessage(machine->features);
}

bool cpuMachineIsRunnable(const CpuMachine *machine) {
  char *features = LLVMGetHostCPUFeatures();
  bool runs = strstr(features, machine->features);
  LLVMDisposeMessage(features);
  return runs;
}
