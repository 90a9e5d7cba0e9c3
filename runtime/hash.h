// Hashes of memory, by which a change to a weight is seen.
#pragma once

#include "runtime/plan.h"

uint64_t fxHash(const void *data, size_t bytes, uint64_t seed);
// Another hash, for memory of any size. Where it is large, the threads of `run` share the work and
// `host` is paused. The result does not depend on the number of threads.
uint64_t fxHashOnPool(const FxHost *host, const FxRun *run, const void *data, size_t bytes,
                      uint64_t seed);
