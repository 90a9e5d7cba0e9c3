#include "runtime/hash.h"

#include <stdatomic.h>
#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h> // Hashes with the widest vectors that the machine has.
#endif

// Hashing this much takes about as long as waking the pool.
constexpr size_t PIECE_BYTES = 1 << 17;

uint64_t fxHash(const void *data, size_t bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(data, bytes, seed);
}

typedef struct Hashing {
  const char *data;
  size_t bytes;
  _Atomic size_t next;
  _Atomic uint64_t sum;
} Hashing;

// A piece's offset seeds its hash, so the sum depends on where each byte lies and not on who read
// it.
static void hashPieces(void *data) {
  Hashing *hashing = data;
  uint64_t sum = 0;
  for (size_t at; (at = atomic_fetch_add(&hashing->next, PIECE_BYTES)) < hashing->bytes;) {
    size_t left = hashing->bytes - at;
    sum += fxHash(hashing->data + at, left < PIECE_BYTES ? left : PIECE_BYTES, at);
  }
  hashing->sum += sum;
}

uint64_t fxHashOnPool(const FxHost *host, const FxRun *run, const void *data, size_t bytes,
                      uint64_t seed) {
  if (bytes < 2 * PIECE_BYTES)
    return fxHash(data, bytes, seed);
  Hashing hashing = {data, bytes};
  void *paused = host->pause();
  if (run->threads > 1)
    run->parallel(hashPieces, &hashing, run->threads, 0);
  else
    hashPieces(&hashing);
  host->resume(paused);
  uint64_t sum = hashing.sum;
  return fxHash(&sum, sizeof sum, seed);
}
