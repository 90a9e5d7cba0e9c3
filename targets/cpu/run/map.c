// Runs the steps that go through ranges of positions: maps and sorts.
#include "targets/cpu/run/run.h"

#include <math.h>
#include <stdlib.h>

static CpuWork divideMap(const CpuStep *step, const CpuMachine *, int64_t threads) {
  int64_t granules = cpuCeilDiv(step->batch, step->map.granule);
  return (CpuWork){.taskCount = cpuTaskCount((double)step->map.cycles, granules, threads)};
}

static void runMap(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker) {
  worker->frame.ranges[ARRAY_BATCH] =
      cpuShare(step->batch, step->map.granule, task, work->taskCount);
  cpuCallKernel(worker, step->call);
}

const CpuStepRunner cpuMapRunner = {divideMap, runMap};

static CpuWork divideSort(const CpuStep *step, const CpuMachine *, int64_t threads) {
  double cycles = 10 * (double)step->batch * (double)step->lanes * log2((double)step->lanes);
  return (CpuWork){.taskCount = cpuTaskCount(cycles, step->batch, threads)};
}

typedef struct Row {
  const CpuStep *step;
  const void *keys;
} Row;

static int comparePositions(const void *first, const void *second, void *data) {
  const Row *row = data;
  int64_t i = *(const int64_t *)first, j = *(const int64_t *)second;
  int order;
  if (row->step->argsort.isFloat) {
    double a = ((const double *)row->keys)[i], b = ((const double *)row->keys)[j];
    order = isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
  } else {
    int64_t a = ((const int64_t *)row->keys)[i], b = ((const int64_t *)row->keys)[j];
    order = (a > b) - (a < b);
  }
  return !order ? (i > j) - (i < j) : row->step->argsort.isDescending ? -order : order;
}

static void runSort(const CpuStep *step, const CpuWork *work, int64_t task, CpuWorker *worker) {
  CpuRange rows = cpuShare(step->batch, 1, task, work->taskCount);
  for (int64_t start = rows.begin * step->lanes; start < rows.end * step->lanes;
       start += step->lanes) {
    int64_t *order = (int64_t *)worker->frame.buffers[step->argsort.order] + start;
    for (int64_t i = 0; i < step->lanes; i++)
      order[i] = i;
    Row row = {step, (const int64_t *)worker->frame.buffers[step->argsort.keys] + start};
    qsort_r(order, step->lanes, sizeof *order, comparePositions, &row);
  }
}

const CpuStepRunner cpuArgsortRunner = {divideSort, runSort};
