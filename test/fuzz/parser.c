// Any bytes get a diagnostic, or are IR that survives printing.
#include "test/fuzz/fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size >= 3 && !memcmp(data, "ML\xEF", 3))
    return -1; // Bytecode is read by MLIR alone.
  fxCheckReading(data, size);
  return 0;
}
