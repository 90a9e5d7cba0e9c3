#include "targets/cpu/run/tiles.h"

// More lines than this in a period would only wait for each other.
static constexpr int64_t mostPrefetches = cpuPrefetchPeriod;

void cpuListOffsets(const CpuWalk *walk, CpuRange positions, int64_t *offsets) {
  for (int64_t position = positions.begin, run = cpuMax(1, walk->extents[0]);
       position < positions.end;) {
    int64_t offset = cpuWalkOffset(walk, position);
    int64_t end = cpuMin(positions.end, cpuRoundUp(position + 1, run));
    for (; position < end; position++, offset += walk->strides[0])
      *offsets++ = offset;
  }
}

void cpuListDepth(CpuWorker *worker, const CpuStep *step, CpuScratch slot) {
  if (step->matmul.hasWindows && worker->packedStep != step)
    cpuListOffsets(&step->matmul.depthWalk, (CpuRange){0, step->matmul.product.depth},
                   (int64_t *)worker->scratch[slot]);
}

void cpuPackPanel(CpuWorker *worker, const CpuPack *pack, CpuPanel panel, CpuRange lanes,
                  CpuRange depth) {
  CpuFrame *frame = &worker->frame;
  if (!pack->isCopy) {
    frame->ranges[ARRAY_LANES] = lanes;
    frame->parameters[CPU_PACKED_PITCH] = panel.pitch;
    int64_t first = lanes.begin * (panel.isDot ? panel.pitch : 1);
    cpuAimScratch(worker, CPU_PACKED, panel.memory, first * panel.elementBytes);
    cpuCallKernel(worker, pack->call);
    return;
  }
  int64_t batch = frame->ranges[ARRAY_BATCH].begin;
  CpuCopy copy = {cpuMatrixAt(worker, &pack->matrix, batch, lanes.begin, depth.begin),
                  panel.memory,
                  pack->pitch,
                  panel.pitch * panel.elementBytes,
                  cpuLength(panel.isDot ? lanes : depth),
                  cpuLength(panel.isDot ? depth : lanes)};
  ((CpuCopyKernel *)worker->code->kernels[pack->call.kernel])(&copy);
}

CpuAhead cpuAhead(const CpuMatrix *matrix, const char *start, int64_t count, int64_t depth,
                  int64_t tiles, int64_t tileDepth) {
  int64_t lines = cpuCeilDiv(count * matrix->stride, cpuCacheLine);
  // Memory delivers one stream faster than several.
  if (matrix->stride == depth * matrix->depthStride) {
    int64_t periods = cpuMax(1, tiles * cpuCeilDiv(tileDepth, cpuPrefetchPeriod));
    int64_t rate = cpuMin(mostPrefetches, cpuCeilDiv(lines + !lines, periods));
    return (CpuAhead){start, rate, cpuCacheLine, cpuCeilDiv(lines, rate), rate * cpuCacheLine,
                      rate};
  }
  CpuAhead ahead = {start, count, matrix->stride, cpuCeilDiv(depth, cpuPrefetchPeriod),
                    cpuPrefetchPeriod * matrix->depthStride};
  if (matrix->depthStride > matrix->stride)
    ahead = (CpuAhead){start, lines, cpuCacheLine, depth, matrix->depthStride};
  int64_t rounds = cpuCeilDiv(ahead.periods, cpuCeilDiv(tileDepth + !tileDepth, cpuPrefetchPeriod));
  ahead.share =
      cpuMin(mostPrefetches, cpuCeilDiv(ahead.lines, cpuMax(1, tiles / (rounds + !rounds))));
  return ahead;
}

static void takeShare(CpuAhead *ahead, CpuTile *tile) {
  tile->prefetchLines = cpuMin(ahead->share, ahead->lines - ahead->line);
  tile->prefetch = ahead->start + ahead->line * ahead->lineStride;
  ahead->line += tile->prefetchLines;
  if (ahead->line == ahead->lines) {
    int64_t periods = cpuCeilDiv(tile->depth, cpuPrefetchPeriod);
    ahead->line = 0;
    ahead->periods -= periods;
    ahead->start += periods * ahead->periodStride;
  }
}

// Runs tiles of one kind until no more than `left` rows are left.
static void runDown(const CpuWorker *worker, CpuTileCode code, int64_t left, CpuTile *tile,
                    CpuAhead *ahead) {
  auto kernel = (CpuTileKernel *)worker->code->kernels[code.kernel];
  int64_t rowBytes = code.rows * tile->rowStride, sumBytes = code.rows * tile->sumPitch;
  for (; tile->rowCount > left; tile->rowCount -= code.rows) {
    if (ahead->periods > 0)
      takeShare(ahead, tile);
    else
      tile->prefetchLines = 0;
    kernel(tile);
    tile->row += code.rows;
    tile->rows += rowBytes;
    tile->sums += sumBytes;
    if (tile->rowOffsets)
      tile->rowOffsets += code.rows;
  }
}

void cpuRunTiles(const CpuWorker *worker, const CpuTiles *tiles, int64_t units, CpuTile *tile,
                 CpuAhead *ahead) {
  CpuTileCode tall = tiles->tall[units], low = tiles->low[units];
  tile->prefetchStride = ahead->lineStride;
  tile->prefetchAdvance = ahead->periodStride;
  // Tall tiles are never given fewer rows than they have.
  bool isWhole = tile->rowCount % tall.rows == 0;
  runDown(worker, tall, isWhole ? 0 : cpuMax(tall.rows, 2 * low.rows), tile, ahead);
  if (!isWhole)
    runDown(worker, low, 0, tile, ahead);
}

static int64_t turnedPitch(int64_t rows) { return cpuRoundUp(rows, cpuRowGranule); }

int64_t cpuTurnedBytes(const CpuStep *step, int64_t rows, int64_t lanes, int64_t elementBytes) {
  return step->isTurned * turnedPitch(rows) * cpuRoundUp(lanes, cpuTransposedRows) * elementBytes;
}

void cpuFinishSums(CpuWorker *worker, const CpuStep *step, CpuPanel sums) {
  CpuRange rows = worker->frame.ranges[ARRAY_ROWS], lanes = worker->frame.ranges[ARRAY_LANES];
  int64_t bytes = sums.elementBytes;
  if (step->isTurned) {
    CpuPanel turned = {worker->scratch[CPU_TURNED], turnedPitch(cpuLength(rows)), bytes, true};
    ((CpuCopyKernel *)worker->code->kernels[step->turn])(
        &(CpuCopy){sums.memory, turned.memory, sums.pitch * bytes, turned.pitch * bytes,
                   cpuLength(lanes), cpuLength(rows)});
    sums = turned;
  }
  int64_t first =
      sums.isDot ? lanes.begin * sums.pitch + rows.begin : rows.begin * sums.pitch + lanes.begin;
  worker->frame.parameters[CPU_SUMS_PITCH] = sums.pitch;
  cpuAimScratch(worker, CPU_SUMS, sums.memory, first * bytes);
  cpuCallKernel(worker, step->call);
}
