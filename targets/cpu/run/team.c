// Shares the steps of a launch among threads. Each thread has its own run of a step's tasks, so it
// meets the data that it wrote in the step before; then it helps with the others' runs. A step
// starts when the tasks before it are done, whoever did them. Nobody waits for a thread as such, so
// one that is late, or never comes, only costs its help.
#include "targets/cpu/run/run.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

// About a microsecond: what it costs to hand a task to another core and get its results back.
static constexpr double leastTaskCycles = 4000;
// Spare tasks even out threads that run at different speeds.
static constexpr int64_t tasksPerThread = 16;
static constexpr int spinsBeforeYielding = 4000;

const CpuStepRunner *cpuRunner(const CpuStep *step) {
  static const CpuStepRunner *const runners[] = {[CPU_STEP_MAP] = &cpuMapRunner,
                                                 [CPU_STEP_MATMUL] = &cpuMatmulRunner,
                                                 [CPU_STEP_DOTS] = &cpuDotsRunner,
                                                 [CPU_STEP_WINOGRAD] = &cpuWinogradRunner,
                                                 [CPU_STEP_ATTENTION] = &cpuAttentionRunner,
                                                 [CPU_STEP_ARGSORT] = &cpuArgsortRunner};
  return runners[step->kind];
}

int64_t cpuTaskCount(double cycles, int64_t most, int64_t threads) {
  double worthwhile = cycles / leastTaskCycles;
  if (threads == 1 || worthwhile < 2)
    return cpuMin(1, most);
  if (worthwhile < (double)threads)
    return cpuMin((int64_t)worthwhile, most);
  int64_t each = 1;
  while (each < tasksPerThread && worthwhile >= 4.0 * (double)(each * threads))
    each *= 2;
  return cpuMin(each * threads, most);
}

typedef struct Counter {
  alignas(128) _Atomic int64_t value;
} Counter;

typedef struct Team {
  const CpuRun *run;
  pthread_t caller;
  int64_t size;
  Counter *cursors; // For each thread, the number after the last task taken from its runs.
  Counter done, arrivals, failure;
  Counter retried; // The number after the last step that asked for a retry.
} Team;

static void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

static void awaitTasks(Team *team, int64_t count) {
  for (int spins = 0; atomic_load_explicit(&team->done.value, memory_order_acquire) < count;)
    if (spins < spinsBeforeYielding) {
      spins++;
      relax();
    } else {
      sched_yield();
    }
}

// Numbers only grow, so no cursor is ever reset, and a thread that lags finds its step taken.
static bool claimTask(Counter *cursor, CpuRange range, int64_t *task) {
  int64_t seen = atomic_load_explicit(&cursor->value, memory_order_relaxed);
  do {
    *task = cpuMax(seen, range.begin);
    if (*task >= range.end)
      return false;
  } while (!atomic_compare_exchange_weak(&cursor->value, &seen, *task + 1));
  return true;
}

// Returns how many tasks this thread did.
static int64_t takeTasks(Team *team, int64_t member, const CpuStep *step, const CpuWork *work,
                         CpuWorker *worker) {
  // After a failure tasks are only counted, so that no later step writes into an input.
  bool isSkipped =
      atomic_load_explicit(&team->failure.value, memory_order_relaxed) ||
      (step->backsUp && team->retried.value != step - team->run->steps - step->backsUp + 1);
  if (team->size == 1 || work->taskCount == 1) {
    for (int64_t task = 0; task < work->taskCount && !isSkipped; task++)
      cpuRunner(step)->run(step, work, task, worker);
    return work->taskCount;
  }
  int64_t count = 0, task;
  for (int64_t i = 0; i < team->size; i++) {
    int64_t owner = (member + i) % team->size;
    CpuRange own = cpuShare(work->taskCount, 1, owner, team->size);
    own = (CpuRange){work->firstTask + own.begin, work->firstTask + own.end};
    for (; claimTask(&team->cursors[owner], own, &task); count++)
      if (!isSkipped)
        cpuRunner(step)->run(step, work, task - work->firstTask, worker);
  }
  return count;
}

static void join(void *data) {
  Team *team = data;
  const CpuRun *run = team->run;
  // The caller is sure to come, so steps of one task are left to it.
  int64_t member = pthread_equal(pthread_self(), team->caller) ? 0 : ++team->arrivals.value;
  CpuWorker worker = run->worker;
  for (size_t slot = 0; slot < CPU_SCRATCHES; slot++)
    worker.scratch[slot] += member * run->scratchBytes;
  for (size_t i = 0; i < run->stepCount; i++) {
    const CpuWork *work = &run->work[i];
    if (work->taskCount <= (member ? 1 : 0))
      continue;
    awaitTasks(team, work->firstTask);
    int64_t count = takeTasks(team, member, &run->steps[i], work, &worker);
    if (worker.frame.failure == cpuRetry)
      team->retried.value = (int64_t)i + 1;
    else if (worker.frame.failure)
      team->failure.value = worker.frame.failure;
    worker.frame.failure = 0;
    if (count)
      atomic_fetch_add_explicit(&team->done.value, count, memory_order_release);
  }
}

int64_t cpuRunSteps(const CpuRun *run, FxParallel *parallel, unsigned threads) {
  Counter cursors[threads] = {};
  Team team = {run, pthread_self(), threads, cursors};
  if (threads > 1)
    parallel(join, &team, threads, 0);
  else
    join(&team);
  return team.failure.value;
}
