// Fits the loops of a nest to a machine's vectors and threads.
#pragma once

#include "targets/array/nest.h"
#include "targets/cpu/machine.h"

// arrange.c
// Arranges the loops of group ARRAY_BATCH. Threads share the first level, which has none of the
// loops `ordered`, along which stores may meet.
void cpuArrangeMap(ArrayNest *nest, const CpuMachine *machine, ArrayLoopSet ordered);
// Arranges two loops of group ARRAY_BATCH: a range of the first, and all of the second in vectors.
void cpuArrangeRows(ArrayNest *nest, const CpuMachine *machine);
// Arranges a kernel that a contraction calls for ranges of lanes, and of rows unless `rowGranule`
// is 0. Returns whether the rows are in vectors.
bool cpuArrangeBlock(ArrayNest *nest, const CpuMachine *machine, int64_t laneGranule,
                     int64_t rowGranule);

// vectorize.c
// Gives a width to the best of `candidates`, which it returns, or to none; and to reductions.
ArrayLoop *cpuVectorize(ArrayNest *nest, const CpuMachine *machine, ArrayLoopSet candidates);
// Has the innermost loops take several steps at once, where each is a long chain of instructions.
void cpuJamLoops(ArrayNest *nest);
// Roughly how long the whole nest takes.
FxSize cpuCycles(const ArrayNest *nest, const CpuMachine *machine);
// The largest stride that is loaded as whole vectors and shuffled.
constexpr int64_t cpuWidestShuffle = 4;
