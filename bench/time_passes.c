// Prints as JSON, for parsing a file and for each pass of the pipeline, the processor seconds that
// it took and the peak bytes of the process by then. Usage: time-passes FILE
#include "dialect/context.h"
#include "passes/table.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static clock_t start;

// `getrusage` would give the peak of the parent, if that is higher.
static long peakBytes(void) {
  FILE *status = fopen("/proc/self/status", "r");
  if (!status)
    err(1, "/proc/self/status");
  long kibibytes = 0;
  for (char line[256]; fgets(line, sizeof line, status);)
    if (!strncmp(line, "VmHWM:", strlen("VmHWM:")))
      kibibytes = strtol(line + strlen("VmHWM:"), nullptr, 10);
  fclose(status);
  return kibibytes * 1024;
}

static void report(const char *separator, const char *stage) {
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  printf("%s\"%s\": [%g, %ld]", separator, stage, seconds, peakBytes());
  start = clock();
}

int main(int count, char **arguments) {
  FILE *file = count == 2 ? fopen(arguments[1], "r") : nullptr;
  char *text = nullptr;
  ssize_t length = file ? getdelim(&text, &(size_t){}, '\0', file) : -1;
  if (length < 0)
    errx(2, "usage: time-passes FILE");
  fclose(file);
  MlirContext context = fxContextCreate();
  FxError error;
  start = clock();
  MlirModule module = fxParseModule(context, text, length, &error);
  free(text);
  if (!module.ptr)
    errx(1, "%s", error.message);
  report("{", "parse");
  FxPassOptions options = {};
  const FxPass *pass;
  for (size_t i = 0; (pass = fxPipelineStage(&options, i)); i++) {
    if (!fxApplyStage(i, mlirModuleGetOperation(module), &options))
      return 1;
    report(", ", pass->name);
  }
  puts("}");
}
