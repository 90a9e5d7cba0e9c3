#pragma once

#include <stddef.h>
#include <sys/mman.h>

constexpr size_t fxHugePage = 2 << 20;

// For large memory that is about to be written whole. With small pages, the faults can take longer
// than the writing.
static inline void fxPreferHugePages(void *memory, size_t bytes) {
  size_t skipped = -(size_t)memory % fxHugePage;
  if (bytes >= 2 * fxHugePage)
    madvise((char *)memory + skipped, (bytes - skipped) / fxHugePage * fxHugePage, MADV_HUGEPAGE);
}
