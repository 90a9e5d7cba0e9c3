// Runs the products of a Winograd convolution. A task has one panel of output channels and some
// blocks of squares. It transforms the filters as it needs them, so no copy of them can go stale.
#include "targets/cpu/run/tiles.h"

static constexpr int64_t points = cpuPatch * cpuPatch;
static constexpr int64_t taps = 9;
static constexpr int64_t bytes = sizeof(float);

// In rows of a panel, from one point to the next. An odd number spreads them over the cache's sets.
static int64_t filterPitch(const CpuWork *work) { return work->depthBlock | 1; }
static int64_t sumsPitch(const CpuWork *work) { return (work->rowBlock + 8) | 1; }

static CpuWork divide(const CpuStep *step, const CpuMachine *machine, int64_t threads) {
  const CpuProduct *product = &step->winograd.product;
  if (product->rows <= 0)
    return (CpuWork){};
  CpuWork work = {.packedPitch = cpuWinogradUnits * product->tiles.unit};
  int64_t rowBytes = work.packedPitch * bytes;
  int64_t fitting = cpuMax(cpuPrefetchPeriod, machine->level2Bytes / 3 / (points * rowBytes));
  work.panels = cpuCeilDiv(step->lanes, work.packedPitch);
  // Deep tiles count for more than room for the sums, which they then seldom touch.
  work.depthBlock = cpuEvenBlock(product->depth, 2 * fitting, cpuPrefetchPeriod / 2);
  work.rowChunks = cpuCeilDiv(product->rows, fitting);
  // Where filters are few, each thread transforms them all and keeps to its own band of the image.
  work.bands = product->rows >= threads * step->lanes ? threads : 1;
  if (work.bands > 1 || (work.panels % threads && product->rows >= threads * cpuRowGroup))
    work.rowChunks = cpuRoundUp(work.rowChunks, threads);
  work.rowBlock = cpuCeilDiv(product->rows, work.rowChunks) + 2;
  double cycles =
      (double)(points * work.panels) * (double)(product->rows + 4) * (double)product->depth;
  work.taskCount = cpuTaskCount(cycles, work.panels * work.rowChunks, threads);
  work.scratchBytes[CPU_SCORES] = taps * cpuPrefetchPeriod * rowBytes;
  work.scratchBytes[CPU_PACKED] = points * filterPitch(&work) * rowBytes;
  work.scratchBytes[CPU_SUMS] = points * sumsPitch(&work) * rowBytes;
  work.scratchBytes[CPU_TOTALS] = cpuSquare * cpuSquare * cpuTransformedSquares * rowBytes;
  work.scratchBytes[CPU_TURNED] =
      cpuTurnedBytes(step, cpuSquare * cpuTransformedSquares, work.packedPitch, bytes);
  return work;
}

typedef struct Task {
  const CpuStep *step;
  const CpuWork *work;
  CpuWorker *worker;
  CpuRange lanes, squares;
} Task;

// Runs a transform on `count` panel rows. `pitch` is that of the side that has a patch.
static void transform(const Task *task, CpuCall call, int64_t count, int64_t pitch, char *from,
                      char *to) {
  CpuFrame *frame = &task->worker->frame;
  frame->ranges[ARRAY_BATCH] = (CpuRange){0, count};
  frame->parameters[CPU_PACKED_PITCH] = pitch * task->work->packedPitch;
  frame->scratch[CPU_SCORES] = from;
  frame->scratch[CPU_PACKED] = to;
  cpuCallKernel(task->worker, call);
  frame->ranges[ARRAY_BATCH] = (CpuRange){0, 1};
}

static void transformFilters(const Task *task, CpuRange depth) {
  auto winograd = &task->step->winograd;
  char *const *scratch = task->worker->scratch;
  CpuPanel panel = {scratch[CPU_SCORES], task->work->packedPitch, bytes};
  // A few channels at a time stay in the first-level cache.
  for (int64_t k = depth.begin; k < depth.end; k += cpuPrefetchPeriod) {
    int64_t count = cpuMin(cpuPrefetchPeriod, depth.end - k);
    cpuPackPanel(task->worker, &winograd->pack, panel, task->lanes,
                 (CpuRange){taps * k, taps * (k + count)});
    transform(task, winograd->filters, count, filterPitch(task->work), panel.memory,
              scratch[CPU_PACKED] + (k - depth.begin) * panel.pitch * bytes);
  }
}

static void multiply(const Task *task, CpuRange depth) {
  const CpuProduct *product = &task->step->winograd.product;
  const CpuMatrix *filters = &task->step->winograd.pack.matrix, *patches = &product->matrix;
  const CpuWorker *worker = task->worker;
  int64_t rowBytes = task->work->packedPitch * bytes, count = cpuLength(task->squares);
  int64_t tiles = cpuCeilDiv(count, product->tiles.tall[cpuWinogradUnits].rows);
  CpuTile tile = {.depth = cpuLength(depth),
                  .accumulates = depth.begin,
                  .rowStride = patches->stride,
                  .depthStride = bytes,
                  .lanePitch = rowBytes,
                  .sumPitch = rowBytes};
  // The tiles fetch the next filters or the next point's patches, whichever come from farther.
  bool fetchesFilters = product->rows < task->step->lanes / 4, isLast = depth.end == product->depth;
  const char *next = cpuMatrixAt(worker, filters, 0, isLast ? task->lanes.end : task->lanes.begin,
                                 isLast ? 0 : taps * depth.end);
  CpuAhead ahead = cpuAhead(filters, next, cpuLength(task->lanes), taps * tile.depth,
                            points * tiles, tile.depth);
  const char *first = cpuMatrixAt(worker, patches, 0, task->squares.begin, depth.begin);
  for (int64_t point = 0; point < points; point++) {
    tile.rows = first + point * patches->batch.strides[0];
    tile.rowCount = count;
    tile.lanes = worker->scratch[CPU_PACKED] + point * filterPitch(task->work) * rowBytes;
    tile.sums = worker->scratch[CPU_SUMS] + point * sumsPitch(task->work) * rowBytes;
    if (!fetchesFilters)
      ahead = cpuAhead(patches, tile.rows + patches->batch.strides[0], count, tile.depth, tiles,
                       tile.depth);
    cpuRunTiles(worker, &product->tiles, cpuWinogradUnits, &tile, &ahead);
  }
}

// Squares that lie side by side give a run of pixels on each of their lines.
static void finish(const Task *task) {
  auto winograd = &task->step->winograd;
  CpuWorker *worker = task->worker;
  int64_t pitch = task->work->packedPitch;
  int64_t across = cpuCeilDiv(winograd->width, cpuSquare),
          down = cpuCeilDiv(winograd->height, cpuSquare);
  worker->frame.ranges[ARRAY_LANES] = task->lanes;
  for (int64_t square = task->squares.begin, count; square < task->squares.end; square += count) {
    int64_t x = square % across, y = square / across % down, image = square / across / down;
    count = cpuMin(cpuTransformedSquares, cpuMin(across - x, task->squares.end - square));
    char *pixels = worker->scratch[CPU_TOTALS];
    transform(task, winograd->outputs, count, sumsPitch(task->work),
              worker->scratch[CPU_SUMS] + (square - task->squares.begin) * pitch * bytes, pixels);
    for (int64_t line = y * cpuSquare; line < cpuMin(winograd->height, (y + 1) * cpuSquare);
         line++) {
      int64_t start = (image * winograd->height + line) * winograd->width;
      CpuRange run = {start + x * cpuSquare,
                      start + cpuMin(winograd->width, (x + count) * cpuSquare)};
      worker->frame.ranges[ARRAY_ROWS] = run;
      cpuFinishSums(worker, task->step, (CpuPanel){pixels, pitch, bytes});
      pixels += cpuTransformedSquares * cpuSquare * pitch * bytes;
    }
  }
}

static void run(const CpuStep *step, const CpuWork *work, int64_t number, CpuWorker *worker) {
  const CpuProduct *product = &step->winograd.product;
  CpuRange chunks = cpuShare(work->panels * work->rowChunks, 1, number, work->taskCount);
  worker->frame.ranges[ARRAY_BATCH] = (CpuRange){0, 1};
  // Filters of one block are transformed once for all squares; else the squares are what is kept.
  int64_t parts = product->depth <= work->depthBlock ? work->rowChunks / work->bands : 1;
  for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
    int64_t panel = chunk / parts % work->panels;
    int64_t part = chunk / parts / work->panels * parts + chunk % parts;
    Task task = {step, work, worker, cpuShare(step->lanes, work->packedPitch, panel, work->panels),
                 cpuShare(product->rows, 2, part, work->rowChunks)};
    for (int64_t k = 0; k < product->depth; k += work->depthBlock) {
      CpuRange depth = {k, cpuMin(product->depth, k + work->depthBlock)};
      if (!cpuHasPacked(worker, step, panel * product->depth + k))
        transformFilters(&task, depth);
      multiply(&task, depth);
    }
    finish(&task);
  }
}

const CpuStepRunner cpuWinogradRunner = {divide, run};
