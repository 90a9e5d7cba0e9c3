// The memory that a launch works in.
#include "support/error.h"
#include "support/pages.h"
#include "targets/cpu/run/run.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static constexpr int64_t cacheLine = 64;
static constexpr int64_t hugePage = fxHugePage;
static constexpr int64_t largestWorkspace = 1LL << 56;

// Buffers come in the order of their first steps. Each takes the lowest gap between the live ones,
// so the same few lines of cache serve every layer.
int64_t cpuPlaceBuffers(CpuBuffer *buffers, size_t count) {
  FxArena arena = {};
  CpuBuffer **live = FX_NEW(&arena, CpuBuffer *, count); // By place.
  size_t liveCount = 0;
  int64_t total = 0;
  for (CpuBuffer *buffer = buffers; buffer != buffers + count && total >= 0; buffer++) {
    if (buffer->kind != CPU_BUFFER_WORKSPACE)
      continue;
    size_t kept = 0, slot = SIZE_MAX;
    buffer->place = 0;
    for (size_t i = 0; i < liveCount; i++) {
      if (live[i]->lastStep < buffer->firstStep)
        continue;
      if (slot == SIZE_MAX && live[i]->place - buffer->place >= buffer->bytes)
        slot = kept;
      if (slot == SIZE_MAX)
        buffer->place = cpuRoundUp(live[i]->place + live[i]->bytes, cacheLine);
      live[kept++] = live[i];
    }
    slot = slot == SIZE_MAX ? kept : slot;
    memmove((void *)(live + slot + 1), (void *)(live + slot), (kept - slot) * sizeof(CpuBuffer *));
    live[slot] = buffer;
    liveCount = kept + 1;
    bool fits = buffer->bytes >= 0 && buffer->bytes < largestWorkspace - buffer->place;
    total = fits ? cpuMax(total, cpuRoundUp(buffer->place + buffer->bytes, cacheLine)) : -1;
  }
  fxArenaFree(&arena);
  return total;
}

// An idle workspace starts with this.
typedef struct Idle {
  int64_t bytes;
  struct Idle *next;
} Idle;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Idle *idle;
static size_t holders;

void cpuHoldPool() {
  pthread_mutex_lock(&lock);
  holders++;
  pthread_mutex_unlock(&lock);
}

void cpuReleasePool() {
  pthread_mutex_lock(&lock);
  for (holders--; !holders && idle;) {
    Idle *first = idle;
    idle = first->next;
    munmap(first, first->bytes);
  }
  pthread_mutex_unlock(&lock);
}

bool cpuTakeWorkspace(int64_t bytes, CpuWorkspace *workspace, FxError *error) {
  pthread_mutex_lock(&lock);
  Idle *first = idle;
  idle = first ? first->next : nullptr;
  pthread_mutex_unlock(&lock);
  if (first && first->bytes >= bytes) {
    *workspace = (CpuWorkspace){(char *)first, first->bytes};
    return true;
  }
  if (first)
    munmap(first, first->bytes);
  // Large pages spare the address translations of strided walks. Pages that no step touches cost
  // nothing, and whole ones are aligned by the kernel.
  bytes = cpuRoundUp(bytes + 1, bytes < hugePage / 8 ? hugePage / 8 : hugePage);
  void *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    return fxFail(error, FX_ERROR_MEMORY, "cannot allocate a workspace of %ld bytes", bytes);
  madvise(memory, bytes, MADV_HUGEPAGE);
  *workspace = (CpuWorkspace){memory, bytes};
  return true;
}

void cpuReturnWorkspace(CpuWorkspace workspace) {
  pthread_mutex_lock(&lock);
  Idle *first = (Idle *)workspace.memory;
  *first = (Idle){workspace.bytes, idle};
  idle = first;
  pthread_mutex_unlock(&lock);
}
