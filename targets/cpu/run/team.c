// Shares the steps of a launch among threads. Each thread has its own run of a step's tasks, so it
// meets the data that it wrote in the step before; then it helps with the others' runs. A step
// starts when the tasks before it are done, whoever did them. Nobody waits for a thread as such, so
// one that is late, or never comes, only costs its help.
#include "targets/cpu/run/run.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

// About a microsecond: what it costs to hand a task to another core and get its results back.
static constexpr double leastTaskCycles = 4000;
// Spare tasks even out threads that run at different speeds.
static constexpr int64_t tasksPerThread = 16;
static constexpr int64_t handoverNanoseconds = 1000;
static constexpr int64_t bytesPerNanosecond = 8; // From the cache of another core.
static constexpr int spinsBeforeYielding = 4000;

const CpuStepRunner *cpuRunner(const CpuStep *step) {
  static const CpuStepRunner *const runners[] = {[CPU_STEP_MAP] = &cpuMapRunner,
                                                 [CPU_STEP_MATMUL] = &cpuMatmulRunner,
                                                 [CPU_STEP_DOTS] = &cpuDotsRunner,
                                                 [CPU_STEP_WINOGRAD] = &cpuWinogradRunner,
                                                 [CPU_STEP_ATTENTION] = &cpuAttentionRunner,
                                                 [CPU_STEP_ARGSORT] = &cpuArgsortRunner,
                                                 [CPU_STEP_TRANSPOSE] = &cpuTransposeRunner};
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
  Counter *cursors;  // One for each thread.
  Counter followers; // A cursor, with one task for each step that has some.
  Counter done, arrivals, failure;
  Counter retried; // The number after the last step that asked for a retry.
} Team;

static void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

static bool isDone(Team *team, int64_t count) {
  return atomic_load_explicit(&team->done.value, memory_order_acquire) >= count;
}

static void awaitTasks(Team *team, int64_t count) {
  for (int spins = 0; !isDone(team, count);)
    if (spins < spinsBeforeYielding) {
      spins++;
      relax();
    } else {
      sched_yield();
    }
}

static int64_t nanoseconds() {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// Waits for the others about as long as it would take to start helping them.
static bool endsSoon(Team *team, const CpuWork *work) {
  int64_t deadline = nanoseconds() + handoverNanoseconds + work->setupBytes / bytesPerNanosecond;
  const CpuWork *last = work + work->followers;
  while (!isDone(team, last->firstTask + last->taskCount))
    if (nanoseconds() > deadline)
      return false;
  return true;
}

// A cursor has the number after the last task that a thread's runs have lost, were they all taken
// from the front. It only grows, so it is never reset, and a thread that lags finds its step taken.
// Its low bits count the tasks of the present run that helpers took instead from the back, where
// the owner has not yet fetched anything.
static bool claimTask(Counter *cursor, CpuRange run, bool isOwner, int64_t *task) {
  constexpr int64_t one = 1 << 20;
  int64_t seen = atomic_load_explicit(&cursor->value, memory_order_relaxed), taken, helped;
  do {
    taken = cpuMax(seen / one, run.begin);
    helped = taken > run.begin ? seen % one : 0;
    if (taken >= run.end)
      return false;
  } while (
      !atomic_compare_exchange_weak(&cursor->value, &seen, (taken + 1) * one + helped + !isOwner));
  *task = isOwner ? taken - helped : run.end - 1 - helped;
  return true;
}

// Does what is left of one thread's run of the tasks of step `number`, or all if `owner` is -1.
static void takeTasks(Team *team, size_t number, int64_t owner, CpuWorker *worker) {
  const CpuStep *step = &team->run->steps[number];
  const CpuWork *work = &team->run->work[number];
  // After a failure tasks are only counted, so that no later step writes into an input.
  bool isSkipped = atomic_load_explicit(&team->failure.value, memory_order_relaxed) ||
                   (step->backsUp && team->retried.value != (int64_t)number - step->backsUp + 1);
  int64_t count = 0;
  if (owner < 0) {
    for (; count < work->taskCount; count++)
      if (!isSkipped)
        cpuRunner(step)->run(step, work, count, worker);
  } else {
    CpuRange own = cpuOwnTasks(work, owner, team->size);
    own = (CpuRange){work->firstTask + own.begin, work->firstTask + own.end};
    for (int64_t task; claimTask(&team->cursors[owner], own, owner == worker->member, &task);
         count++)
      if (!isSkipped)
        cpuRunner(step)->run(step, work, task - work->firstTask, worker);
  }
  if (worker->frame.failure == cpuRetry)
    team->retried.value = (int64_t)number + 1;
  else if (worker->frame.failure)
    team->failure.value = worker->frame.failure;
  worker->frame.failure = 0;
  if (count)
    atomic_fetch_add_explicit(&team->done.value, count, memory_order_release);
}

static void takeFollowers(Team *team, size_t leader, CpuWorker *worker) {
  CpuRange all = {(int64_t)leader, (int64_t)leader + 1};
  if (claimTask(&team->followers, all, true, &(int64_t){}))
    for (int64_t i = 1; i <= team->run->work[leader].followers; i++)
      takeTasks(team, leader + i, -1, worker);
}

static void join(void *data) {
  Team *team = data;
  const CpuRun *run = team->run;
  // The caller is sure to come, so steps of one task are left to it.
  int64_t member = pthread_equal(pthread_self(), team->caller) ? 0 : ++team->arrivals.value;
  CpuWorker worker = run->worker;
  worker.member = member;
  worker.teamSize = team->size;
  for (size_t slot = 0; slot < CPU_SCRATCHES; slot++)
    worker.scratch[slot] += member * run->scratchBytes;
  for (size_t i = 0; i < run->stepCount; i++) {
    const CpuWork *work = &run->work[i];
    if (work->taskCount <= (member ? 1 : 0))
      continue;
    awaitTasks(team, work->firstTask);
    bool isShared = team->size > 1 && work->taskCount > 1;
    takeTasks(team, i, isShared ? member : -1, &worker);
    if (work->followers)
      takeFollowers(team, i, &worker);
    if (isShared && !endsSoon(team, work))
      for (int64_t other = 1; other < team->size; other++)
        takeTasks(team, i, (member + other) % team->size, &worker);
    i += work->followers;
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
