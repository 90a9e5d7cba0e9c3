// Ops with any operands, types and attributes get a diagnostic, or survive printing.
#include "test/fuzz/fuzz.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  return fxMutateModule(data, size, capacity, seed, /*mustVerify=*/false);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fxCheckReading(data, size);
  return 0;
}
