// Multiply-adds on the widest vectors, with nothing else in the loop.
#include <stdint.h>

// Enough independent sums to hide the latency of every FMA unit, and few enough for the registers.
#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, SUMS = 24 };
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32, SUMS = 12 };
#else
enum { VECTOR_BYTES = 16, SUMS = 24 };
#endif

typedef float Vector [[gnu::vector_size(VECTOR_BYTES)]];

// Returns the number of floating-point operations that it did.
int64_t multiplyAdd(int64_t rounds) {
  static volatile Vector unknown;
  Vector factor = unknown, term = unknown, sums[SUMS];
#pragma GCC unroll 24
  for (int i = 0; i < SUMS; i++)
    sums[i] = unknown;
  for (int64_t round = 0; round < rounds; round++) {
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++)
      sums[i] = sums[i] * factor + term;
  }
#pragma GCC unroll 24
  for (int i = 0; i < SUMS; i++)
    unknown = sums[i];
  return rounds * SUMS * 2 * (int64_t)(VECTOR_BYTES / sizeof(float));
}
