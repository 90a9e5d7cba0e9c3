// Prints as JSON, for parsing a file and for each pass of the pipeline, the processor seconds that
// it took and the peak bytes of the process by then. Usage: time-passes FILE
#include "dialect/context.h"
#include "passes/table.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

static clock_t start;

static void report(const char *separator, const char *stage) {
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%s\"%s\": [%g, %ld]", separator, stage, seconds, usage.ru_maxrss * 1024);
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
    if (!fxApplyPass(pass, mlirModuleGetOperation(module), &options, /*isFirst=*/false))
      return 1;
    report(", ", pass->name);
  }
  puts("}");
}
