// Writing LLVM IR. A value is a scalar or a vector; f16 and bf16 are held as f32, and bool as i1.
// Each helper takes scalars and vectors alike, and widens a scalar that meets a vector.
#pragma once

#include "targets/cpu/codegen/codegen.h"

#include <llvm-c/Core.h>

typedef LLVMValueRef Value;

typedef struct CpuEmitter {
  const CpuMachine *machine;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  Value function, argument; // The kernel, and the struct that it is given.
} CpuEmitter;

// emit.c
unsigned cpuWidth(Value value);
LLVMTypeRef cpuType(CpuEmitter *e, FxDtype dtype, unsigned width);
Value cpuIndex(CpuEmitter *e, int64_t number);
// A constant of the type of `like`.
Value cpuReal(Value like, double number);
Value cpuInteger(Value like, int64_t number);
Value cpuSplat(CpuEmitter *e, Value value, unsigned width);
// The constant vector whose lane i is `first + i * step`.
Value cpuRamp(CpuEmitter *e, FxDtype dtype, unsigned width, int64_t first, int64_t step);
Value cpuShuffle(CpuEmitter *e, Value x, unsigned width, int64_t first, int64_t step);
Value cpuJoin(CpuEmitter *e, Value low, Value high);
// Takes runs of `run` from `a` and `b` in turn, out of the low or the high half of each four lanes.
Value cpuZip(CpuEmitter *e, Value a, Value b, unsigned run, unsigned half);
Value cpuOp(CpuEmitter *e, LLVMOpcode op, Value a, Value b);
Value cpuCompare(CpuEmitter *e, LLVMIntPredicate predicate, Value a, Value b);
Value cpuCompareReal(CpuEmitter *e, LLVMRealPredicate predicate, Value a, Value b);
Value cpuChoose(CpuEmitter *e, Value condition, Value a, Value b);
// Null stands for true, as an argument and as the result.
Value cpuBoth(CpuEmitter *e, Value a, Value b);
Value cpuAny(CpuEmitter *e, Value condition);
// The lanes below `count`, which is not negative.
Value cpuFirstLanes(CpuEmitter *e, Value count, unsigned width);
Value cpuBitcast(CpuEmitter *e, Value x, FxDtype dtype);
// Calls an intrinsic whose operands and result have one type. Unused operands are null.
Value cpuIntrinsic(CpuEmitter *e, const char *name, Value a, Value b, Value c);
Value cpuCallIntrinsic(CpuEmitter *e, const char *name, LLVMTypeRef *overloads,
                       size_t overloadCount, Value *arguments, unsigned count);
LLVMBasicBlockRef cpuBlock(CpuEmitter *e);
typedef enum CpuOdds { CPU_SELDOM, CPU_OFTEN } CpuOdds;
// Runs `body` where the scalar `condition` holds. Gives its value, or `otherwise`.
Value cpuIf(CpuEmitter *e, Value condition, CpuOdds odds, Value otherwise,
            Value (*body)(CpuEmitter *e, const void *data), const void *data);

constexpr size_t cpuMostCarried = 32;

// A loop from `begin` while below `end`. `carried` holds values that it updates, and afterwards
// their last values.
typedef struct CpuFor {
  Value index, end, *carried;
  size_t count;
  Value initial[cpuMostCarried], phis[cpuMostCarried];
  LLVMBasicBlockRef skipped, body, after;
} CpuFor;

CpuFor cpuBeginFor(CpuEmitter *e, Value begin, Value end, Value *carried, size_t count);
void cpuEndFor(CpuEmitter *e, CpuFor *loop, Value step);

// interleave.c
typedef struct CpuStretch {
  LLVMBasicBlockRef block;
  Value before;
} CpuStretch;

CpuStretch cpuBeginStretch(CpuEmitter *e);
// Reorders what was emitted since `stretch` began, unless that branched. Its stores keep their
// order and come last, so it must load nothing that it has stored.
void cpuInterleave(CpuEmitter *e, CpuStretch stretch);

// memory.c
Value cpuAdvance(CpuEmitter *e, Value pointer, Value bytes);
Value cpuAdvanceBy(CpuEmitter *e, Value pointer, Value count, Value stride);
Value cpuElement(CpuEmitter *e, FxDtype dtype, Value pointer, Value index);
// Reads an integer or a pointer from the kernel's argument.
Value cpuField(CpuEmitter *e, size_t offset);
Value cpuPointerField(CpuEmitter *e, size_t offset);
void cpuSetField(CpuEmitter *e, size_t offset, Value value);
// `pointer` is that of `width` neighbours, or a vector with one for each lane. Lanes that `mask`
// turns off are not touched, and read as zero.
Value cpuRead(CpuEmitter *e, FxDtype dtype, unsigned width, Value pointer, Value mask);
Value cpuReadRepeated(CpuEmitter *e, FxDtype dtype, unsigned width, Value pointer);
void cpuWrite(CpuEmitter *e, FxDtype dtype, Value value, Value pointer, Value mask);
// A line for later goes to the second-level cache, where it crowds out nothing that is in use.
typedef enum CpuIntent { CPU_FOR_LATER, CPU_FOR_READING, CPU_FOR_WRITING } CpuIntent;
void cpuPrefetch(CpuEmitter *e, Value line, CpuIntent intent);
// `pointer` where the scalar `guard` holds, and elsewhere one to the frame's zeros.
Value cpuOrZeros(CpuEmitter *e, Value guard, Value pointer);
// Rounds a float to `dtype`, if that is narrower than its register.
Value cpuRound(CpuEmitter *e, FxDtype dtype, Value x);
// Fails the launch if `condition` holds in any lane.
void cpuFailIf(CpuEmitter *e, Value condition, int64_t failure);

// arithmetic.c. `dtype` is that of the operands. `active` masks the lanes that may fail.
Value cpuArithmetic(CpuEmitter *e, ArrayOpcode op, FxDtype dtype, Value a, Value b, Value active);
Value cpuEmitCast(CpuEmitter *e, FxDtype from, FxDtype to, Value x);

// functions.c: the transcendental ones, on f32 or f64.
Value cpuFunction(CpuEmitter *e, ArrayOpcode op, Value a, Value b);
// exp(x) of an f32 that is not positive, but 0 for most denormal results.
Value cpuShareOfLargest(CpuEmitter *e, Value x);

// library.c
typedef struct CpuLibraryCall {
  ArrayOpcode op;
  Value operands[2];
} CpuLibraryCall;

// `call` is a CpuLibraryCall, so that this can be a body for `cpuIf`.
Value cpuCallLibrary(CpuEmitter *e, const void *call);

// loops.c
void cpuEmitNest(CpuEmitter *e, const ArrayNest *nest);

// Sums in registers, by row and then by vector of lanes.
typedef struct CpuSums {
  const Value *values, *rows; // `rows` has the number of each.
  Value firstLane;
  int64_t rowCount, units;
} CpuSums;

// Runs the epilogue `nest` on `sums` and returns. The emitter's argument must be the frame.
void cpuEmitEpilogue(CpuEmitter *e, const ArrayNest *nest, CpuSums sums);
// copy.c
void cpuEmitCopy(CpuEmitter *e, CpuCopyShape shape);
// tile.c
void cpuEmitTile(CpuEmitter *e, CpuTileShape shape);
