// Prints a loop nest as a kernel in OpenCL C. Every name in the text is made here: no symbol, op
// name or source line of the user's reaches it.
#pragma once

#include "targets/array/nest.h"
#include "targets/opencl/device.h"

// The groups of a nest's loops. Work items run the first in any order, and the second in its order.
constexpr ArrayGroup oclParallel = ARRAY_BATCH;
constexpr ArrayGroup oclOrdered = ARRAY_ROWS;
// Stands for the fault buffer among a kernel's buffers.
constexpr int64_t oclFaultBuffer = -1;

typedef struct OclKernel {
  const char *text; // From the parameters on.
  int64_t groupSize;
  FX_VECTOR(int64_t) buffers;
  FX_VECTOR(FxSize) sizes; // The number of work groups, and then the parameters after the buffers.
} OclKernel;

// kernel.c
// The nest's root is a ARRAY_STORE. Unless its `combine` is ARRAY_SELECT, it stores the combination
// of its value with what is there, or for a scan with the values before it along the ordered loops.
OclKernel oclPrintKernel(ArrayNest *nest, bool isScan, OclFeatures features);

typedef struct OclPrinter {
  FxArena *arena;
  const ArrayNest *nest;
  OclKernel kernel;
  FxText body, parameters;
  FxMap bufferNames, atomNames;
  ArrayLoopSet open;
  bool *isPrinted; // For each expression.
  bool sharesRows; // The work items of a group take one position of the parallel loops together.
  int depth;
} OclPrinter;

#define OCL_TEXT(printer, ...) fxArenaFormat((printer)->arena, __VA_ARGS__)

// expression.c. Each returns an expression in C, and adds the parameters that it needs.
// The type that `dtype` is computed in.
const char *oclType(FxDtype dtype);
const char *oclName(OclPrinter *printer, const ArrayExpr *expr);
const char *oclSize(OclPrinter *printer, FxSize size);
const char *oclConstant(OclPrinter *printer, FxDtype dtype, int64_t integer, double real);
const char *oclCast(OclPrinter *printer, FxDtype from, FxDtype to, const char *x);
const char *oclApply(OclPrinter *printer, ArrayOpcode op, FxDtype dtype, const char *a,
                     const char *b);
// Reads or writes the element that `access` names, whatever its guard.
const char *oclRead(OclPrinter *printer, const ArrayExpr *access);
const char *oclWrite(OclPrinter *printer, const ArrayExpr *access, const char *value);
// The value of anything but a reduction or a store.
const char *oclValue(OclPrinter *printer, const ArrayExpr *expr);
// A statement that records the fault that `expr` may have, or null.
const char *oclFault(OclPrinter *printer, const ArrayExpr *expr);
