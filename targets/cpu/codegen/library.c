// Calls the C library's functions of floats: on whole vectors where libmvec has them.
#include "targets/cpu/codegen/emit.h"

#include <stdio.h>

typedef struct Function {
  char name[32];
  unsigned arity;
} Function;

static Value invoke(CpuEmitter *e, const Function *function, Value *arguments) {
  LLVMTypeRef real = LLVMTypeOf(*arguments);
  LLVMTypeRef type = LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, function->arity, false);
  Value callee = LLVMGetNamedFunction(e->module, function->name);
  callee = callee ? callee : LLVMAddFunction(e->module, function->name, type);
  return LLVMBuildCall2(e->builder, type, callee, arguments, function->arity, "");
}

// `function` takes vectors of `lanes`, and both widths are powers of two.
static Value invokeOnVectors(CpuEmitter *e, const Function *function, unsigned lanes,
                             Value *arguments) {
  unsigned width = cpuWidth(*arguments);
  if (width == lanes)
    return invoke(e, function, arguments);
  Value first[2] = {}, second[2] = {};
  for (unsigned i = 0; i < function->arity; i++) {
    first[i] = width < lanes ? cpuJoin(e, arguments[i], arguments[i])
                             : cpuShuffle(e, arguments[i], width / 2, 0, 1);
    second[i] = width < lanes ? nullptr : cpuShuffle(e, arguments[i], width / 2, width / 2, 1);
  }
  Value result = invokeOnVectors(e, function, lanes, first);
  return width < lanes ? cpuShuffle(e, result, width, 0, 1)
                       : cpuJoin(e, result, invokeOnVectors(e, function, lanes, second));
}

static Value invokeOnLanes(CpuEmitter *e, const Function *function, const Value *arguments) {
  Value result = *arguments, scalars[2] = {};
  CpuFor lane = cpuBeginFor(e, cpuIndex(e, 0), cpuIndex(e, cpuWidth(result)), &result, 1);
  for (unsigned i = 0; i < function->arity; i++)
    scalars[i] = LLVMBuildExtractElement(e->builder, arguments[i], lane.index, "");
  result = LLVMBuildInsertElement(e->builder, result, invoke(e, function, scalars), lane.index, "");
  cpuEndFor(e, &lane, cpuIndex(e, 1));
  return result;
}

Value cpuCallLibrary(CpuEmitter *e, const void *data) {
  const CpuLibraryCall *call = data;
  Function function = {.arity = call->operands[1] ? 2 : 1};
  unsigned width = cpuMax(cpuWidth(call->operands[0]), cpuWidth(call->operands[1]));
  Value arguments[2] = {};
  for (unsigned i = 0; i < function.arity; i++)
    arguments[i] = cpuSplat(e, call->operands[i], width);
  FxDtype dtype = LLVMTypeOf(*arguments) == cpuType(e, FX_F32, width) ? FX_F32 : FX_F64;
  const char *name = call->op == ARRAY_REM ? "fmod" : arrayOpcodeName(call->op);
  const char *suffix = dtype == FX_F32 ? "f" : "";
  if (width > 1 && e->machine->libraryLetter && call->op != ARRAY_REM) {
    unsigned lanes = cpuLanes(e->machine, dtype);
    snprintf(function.name, sizeof function.name, "_ZGV%cN%u%.*s_%s%s", e->machine->libraryLetter,
             lanes, function.arity, "vv", name, suffix);
    return invokeOnVectors(e, &function, lanes, arguments);
  }
  snprintf(function.name, sizeof function.name, "%s%s", name, suffix);
  return (width > 1 ? invokeOnLanes(e, &function, arguments) : invoke(e, &function, arguments));
}
