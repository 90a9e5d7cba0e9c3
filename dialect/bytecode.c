// MLIR's reader trusts the counts and the nesting in bytecode, and one damaged byte can abort it.
// So a child process reads the file first, and holds it to the limits of text by printing it.
#include "dialect/context.h"
#include "dialect/input.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// What the child may use, for any file and for each of its bytes. Real IR needs a small part.
static constexpr size_t baseMemory = 128 << 20;
static constexpr size_t memoryPerByte = 1000;
static constexpr size_t baseSeconds = 60;
static constexpr size_t bytesPerSecond = 100'000;

bool fxIsBytecode(MlirStringRef ir) { return ir.length >= 4 && !memcmp(ir.data, "ML\xEFR", 4); }

// The size of the address space.
static size_t mappedBytes(void) {
  char pages[32] = {};
  int file = open("/proc/self/statm", O_RDONLY);
  bool isKnown = file >= 0 && read(file, pages, sizeof pages - 1) > 0;
  close(file);
  return isKnown ? strtoull(pages, nullptr, 10) * getpagesize() : SIZE_MAX / 2;
}

// Makes the child end quietly, and soon, whatever it reads.
static void confine(size_t length) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (int number = 1; number < NSIG; number++)
    signal(number, SIG_DFL);
  setrlimit(RLIMIT_CORE, &(struct rlimit){});
  size_t memory = mappedBytes() + baseMemory + (memoryPerByte * length);
  setrlimit(RLIMIT_AS, &(struct rlimit){memory, memory}); // This fails if a lower limit stands.
  alarm(baseSeconds + (length / bytesPerSecond));
  close(STDERR_FILENO);
}

// The message stays empty if all is well.
static FxError tryReading(MlirContext context, MlirStringRef ir) {
  FxError verdict;
  fxCaptureErrors(context, &verdict);
  MlirModule module = mlirModuleCreateParse(context, ir);
  if (module.ptr) {
    MlirStringRef text = fxString(fxPrintOp(&(FxArena){}, mlirModuleGetOperation(module)));
    fxVerifyText(&text, &(size_t){}, &verdict);
  }
  return verdict;
}

bool fxVerifyBytecode(MlirContext context, MlirStringRef ir, FxError *error) {
  FxError *verdict =
      mmap(nullptr, sizeof *verdict, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (verdict == MAP_FAILED)
    return fxFail(error, FX_ERROR_MEMORY, "out of memory");
  fxFail(verdict, FX_ERROR_FAILED, "the bytecode is damaged, or far past a limit");
  pid_t child = fork();
  if (!child) {
    confine(ir.length);
    *verdict = tryReading(context, ir);
    _exit(EXIT_SUCCESS);
  }
  if (child < 0)
    fxFail(verdict, FX_ERROR_FAILED, "cannot start the process that checks bytecode: %m");
  else
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  bool isSound = !verdict->message[0];
  if (!isSound)
    *error = *verdict;
  munmap(verdict, sizeof *verdict);
  return isSound;
}
