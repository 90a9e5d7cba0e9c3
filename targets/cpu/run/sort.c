// Runs a sort: by radix, from the highest bits in which keys differ. Only the buckets that hold a
// wanted place are sorted further, so taking the largest few, or the kth, is linear.
#include "targets/cpu/run/run.h"

#include <string.h>

static constexpr int digitBits = 8;
// Up to this many places are found by insertion.
static constexpr int64_t mostInserted = 32;

typedef struct Item {
  int64_t key, position;
} Item;
static_assert(2 * sizeof(Item) == cpuSortWords * sizeof(int64_t));

static int64_t widthOf(uint64_t number) { return 64 - __builtin_clzg(number, 64); }

static CpuWork divide(const CpuStep *step, const CpuMachine *, int64_t threads) {
  double cycles = 20 * (double)step->batch * (double)step->lanes;
  return (CpuWork){.taskCount = cpuTaskCount(cycles, step->batch, threads)};
}

// An integer that is ordered as the element is. The two zeros are equal, and NaN is the largest.
static int64_t keyOf(const CpuStep *step, int64_t bits) {
  constexpr int64_t infinity = 0x7ffLL << 52;
  int64_t magnitude = bits & INT64_MAX, sign = bits >> 63;
  if (step->argsort.isFloat)
    bits = magnitude > infinity ? infinity + 1 : (magnitude ^ sign) - sign;
  return bits ^ -step->argsort.isDescending;
}

// Sorts the first `kept` places, and spoils the others.
static void insert(Item *items, int64_t count, int64_t kept) {
  for (int64_t i = 1; i < count; i++) {
    Item item = items[i];
    if (i >= kept && items[kept - 1].key <= item.key)
      continue;
    int64_t place = cpuMin(i, kept - 1);
    for (; place && items[place - 1].key > item.key; place--)
      items[place] = items[place - 1];
    items[place] = item;
  }
}

// Puts the right item in each of the places `wanted`, and those that belong earlier before them.
// Each level of recursion settles at least five more bits.
static void sort(Item *items, Item *spare, int64_t count, CpuRange wanted) {
  if (wanted.end <= mostInserted) {
    insert(items, count, wanted.end);
    return;
  }
  int64_t least = INT64_MAX, most = INT64_MIN;
  for (int64_t i = 0; i < count; i++) {
    least = cpuMin(least, items[i].key);
    most = cpuMax(most, items[i].key);
  }
  if (least == most)
    return;
  int64_t bits = cpuMin(digitBits, widthOf((uint64_t)count) - 1);
  int64_t shift = cpuMax(0, widthOf((uint64_t)most - least) - bits);
  int64_t ends[(1 << digitBits) + 1];
  memset(ends, 0, ((1 << bits) + 1) * sizeof *ends);
  for (int64_t i = 0; i < count; i++)
    ends[(((uint64_t)items[i].key - least) >> shift) + 1]++;
  for (int64_t digit = 0; digit < 1 << bits; digit++)
    ends[digit + 1] += ends[digit];
  for (int64_t i = 0; i < count; i++)
    spare[ends[((uint64_t)items[i].key - least) >> shift]++] = items[i];
  memcpy(items, spare, count * sizeof *items);
  for (int64_t digit = 0, begin = 0; begin < wanted.end; begin = ends[digit++]) {
    int64_t length = ends[digit] - begin;
    if (length > 1 && ends[digit] > wanted.begin)
      sort(items + begin, spare, length,
           (CpuRange){wanted.begin - begin, cpuMin(length, wanted.end - begin)});
  }
}

// Lists the elements of a row that may be among its first `kept`. Returns how many there are.
static int64_t listItems(const CpuStep *step, const int64_t *row, int64_t kept, Item *items) {
  CpuStep own = *step; // No store can then change it.
  int64_t count = 0, last = INT64_MAX;
  for (int64_t i = 0; i < own.lanes; i++) {
    int64_t key = keyOf(&own, row[i]);
    if (key > last)
      continue;
    items[count++] = (Item){key, i};
    if (count == 2 * kept + mostInserted) {
      sort(items, items + own.lanes, count, (CpuRange){kept - 1, kept});
      count = kept;
      last = items[kept - 1].key;
    }
  }
  return count;
}

static void run(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker) {
  CpuRange rows = cpuShare(step->batch, 1, task, work->taskCount), wanted = step->argsort.wanted;
  int64_t count = step->lanes;
  Item *items = (Item *)worker->frame.buffers[step->argsort.room] + 2 * rows.begin * count;
  wanted.end = cpuMin(wanted.end, count);
  for (int64_t row = rows.begin; row < rows.end && cpuLength(wanted) > 0; row++) {
    const int64_t *keys = (const int64_t *)worker->frame.buffers[step->argsort.keys] + row * count;
    int64_t *order = (int64_t *)worker->frame.buffers[step->argsort.order] + row * count;
    sort(items, items + count, listItems(step, keys, wanted.end, items), wanted);
    for (int64_t i = wanted.begin; i < wanted.end; i++)
      order[i] = items[i].position;
  }
}

const CpuStepRunner cpuArgsortRunner = {divide, run};
