// Any bytes get a diagnostic, or are IR that survives printing.
#include "dialect/input.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (fxIsBytecode(mlirStringRefCreate((const char *)data, size)))
    return -1; // A child process reads that, out of the fuzzer's sight.
  fxCheckReading(data, size);
  return 0;
}
