// convert-device-to-linalg: rewrites programs in upstream dialects. docs/linalg.md gives the
// result.
//
// Expects outlined programs, or public graphs that hold only compute ops. Leaves no op of the fx
// and device dialects. It writes the functions as text and parses that once, which keeps each op's
// meaning readable in upstream's own syntax.
#include "passes/linalg/writer.h"

#include "dialect/call.h"
#include "dialect/types.h"
#include "passes/pass.h"

#include <string.h>

typedef struct Converter {
  FxPassRun *run;
  FxText module;
  FxMap declarations; // The type of each declared function, by name.
} Converter;

// A function, and the parts of its signature.
typedef struct Function {
  FxFunction f;
  Converter *converter;
  const char *name;
  size_t launchCount;
  FxNames parameters;
  FxValues written; // The arguments and attributes that it writes.
  FxMap places;     // For each argument and attribute, its parameter's number as text.
} Function;

static const char *printAttribute(FxArena *arena, MlirAttribute attribute) {
  FxPrinter printer = {arena};
  mlirAttributePrint(attribute, fxPrinterAppend, &printer);
  return printer.text.items;
}

static const char *quote(const Converter *converter, const char *text) {
  return printAttribute(converter->run->arena, fxMakeText(converter->run->context, text));
}

static void locateAt(FxFunction *f, MlirOperation op) {
  f->location = printAttribute(f->arena, mlirLocationGetAttribute(mlirOperationGetLocation(op)));
}

// Null for a type that has no counterpart.
static const char *convertType(FxFunction *f, MlirValue value) {
  FxSize size;
  FxNode node;
  if (fxReadSizeType(f->sizes, mlirValueGetType(value), &size))
    return "index";
  return fxNodeOfValue(f->arena, f->sizes, value, &node) ? nullptr : fxTypeTextOf(f, &node);
}

static bool checkTypes(FxFunction *f, MlirOperation op, FxValues values) {
  FX_EACH (value, values)
    if (!convertType(f, *value))
      return fxOpError(op, "upstream dialects have no type for %s",
                       fxTypeText(f->arena, mlirValueGetType(*value)));
  return true;
}

static const char *joinTypes(FxFunction *f, FxValues values) {
  FxNames types = {};
  FX_EACH (value, values)
    FX_PUSH(f->arena, types, convertType(f, *value));
  return fxJoinNames(f, types);
}

static FxNames namesOf(FxFunction *f, FxValues values) {
  FxNames names = {};
  FX_EACH (value, values)
    FX_PUSH(f->arena, names, fxMapGet(&f->values, value->ptr));
  return names;
}

static void nameValue(FxFunction *f, MlirValue value, const char *name) {
  *fxMapSlot(f->arena, &f->values, value.ptr) = (void *)name;
}

// Where the symbol that `size` is would be stored, if it is one and has no value yet.
static void **unboundSymbol(FxFunction *f, FxSize size) {
  const FxAtom *atom = fxSizeAsAtom(size);
  bool isNew = atom && atom->kind == FX_SYMBOL && !fxMapGet(&f->symbols, atom);
  return isNew ? fxMapSlot(f->arena, &f->symbols, atom) : nullptr;
}

// Names a value that comes from outside, and reads from it the symbols that it is the first to
// give.
static void receive(FxFunction *f, MlirValue value, const char *name) {
  nameValue(f, value, name);
  FxSize size;
  FxNode node = {};
  void **symbol;
  if (!fxReadSizeType(f->sizes, mlirValueGetType(value), &size))
    fxNodeOfValue(f->arena, f->sizes, value, &node);
  else if ((symbol = unboundSymbol(f, size)))
    *symbol = (void *)name;
  for (int axis = 0; axis < node.shape.rank; axis++)
    if ((symbol = unboundSymbol(f, node.shape.sizes[axis])))
      *symbol = (void *)fxWriteValue(f, "tensor.dim %s, %s : %s", name,
                                     fxWriteSize(f, fxNumber(axis)), fxTypeTextOf(f, &node));
}

static void addParameter(Function *function, MlirValue value, const char *attributes) {
  FxFunction *f = &function->f;
  const char *name = fxNewName(f);
  *fxMapSlot(f->arena, &function->places, value.ptr) =
      fxArenaFormat(f->arena, "%zu", function->parameters.count);
  FX_PUSH(f->arena, function->parameters,
          fxArenaFormat(f->arena, "%s: %s %s %s", name, convertType(f, value), attributes,
                        f->location));
  receive(f, value, name);
}

// Calls `callee` with the operands of `op`, then `sizes`. Returns the type of the call.
static const char *writeCall(FxFunction *f, MlirOperation op, const char *callee, FxNames sizes) {
  FxValues operands = fxOperands(f->arena, op), results = fxResults(f->arena, op);
  FxNames names = namesOf(f, operands), types = {};
  if (operands.count)
    FX_PUSH(f->arena, types, joinTypes(f, operands));
  FX_EACH (size, sizes) {
    FX_PUSH(f->arena, names, *size);
    FX_PUSH(f->arena, types, "index");
  }
  const char *name = fxNewName(f);
  const char *type =
      fxArenaFormat(f->arena, "(%s) -> (%s)", fxJoinNames(f, types), joinTypes(f, results));
  if (results.count)
    fxWriteText(f, "%s:%zu = ", name, results.count);
  fxWriteOp(f, "func.call @%s(%s) : %s", callee, fxJoinNames(f, names), type);
  for (size_t i = 0; i < results.count; i++)
    receive(f, results.items[i], fxArenaFormat(f->arena, "%s#%zu", name, i));
  return type;
}

// Calls a function that the embedder supplies.
static void callDeclared(Function *function, MlirOperation op, const char *callee) {
  FxFunction *f = &function->f;
  Converter *converter = function->converter;
  callee = quote(converter, callee);
  const char *type = writeCall(f, op, callee, (FxNames){});
  void **declared = fxMapSlotBytes(f->arena, &converter->declarations, callee, strlen(callee));
  if (!*declared)
    fxTextFormat(f->arena, &converter->module, "func.func private @%s%s %s\n", callee, type,
                 f->location);
  *declared = (void *)type;
}

static bool convertBody(Function *function, MlirOperation owner, const char *visibility);

static bool convertLaunch(Function *caller, MlirOperation launch) {
  FxFunction *f = &caller->f;
  Function callee = {{f->arena, f->sizes},
                     caller->converter,
                     fxArenaFormat(f->arena, "%s_launch_%zu", caller->name, caller->launchCount++)};
  if (!convertBody(&callee, launch, "private"))
    return false;
  FxNames sizes = {};
  FX_EACH (symbol, callee.f.freeSymbols)
    FX_PUSH(f->arena, sizes, fxWriteSize(f, fxSizeOfAtom(f->sizes, *symbol)));
  writeCall(f, launch, quote(caller->converter, callee.name), sizes);
  return true;
}

typedef struct ComputeJob {
  FxFunction *f;
  MlirOperation op;
} ComputeJob;

static void writeComputeOp(FxBuilder *builder, void *data) {
  ComputeJob *job = data;
  FxNode node;
  fxNodeOfOp(&builder->arena, builder->sizes, job->op, &node);
  node.builder = builder;
  for (int i = 0; i < node.operandCount; i++)
    node.operands[i]->builder = builder;
  job->f->nodes = (FxMap){};
  nameValue(job->f, node.value, fxWriteTensor(job->f, &node));
}

static bool convertTransfer(Function *function, MlirOperation op) {
  FxFunction *f = &function->f;
  FxValues operands = fxOperands(f->arena, op);
  const char *name = fxMapGet(&f->values, operands.items[0].ptr);
  nameValue(f, mlirOperationGetResult(op, 0), name);
  if (operands.count == 1)
    return true;
  if (!fxMapGet(&function->places, operands.items[1].ptr))
    return fxOpError(op, "upstream tensors are values: only an argument can be written");
  nameValue(f, operands.items[1], name);
  FX_PUSH(f->arena, function->written, operands.items[1]);
  return true;
}

static bool convertOp(Function *function, MlirOperation op) {
  FxFunction *f = &function->f;
  if (!checkTypes(f, op, fxResults(f->arena, op)))
    return false;
  locateAt(f, op);
  if (fxOpcodeOf(op) != FX_OP_NONE) {
    const char *refusal = fxBuild(&(FxBuilder){f->sizes}, writeComputeOp, &(ComputeJob){f, op});
    return !refusal || fxOpError(op, "'%s' cannot be converted: %s", fxOpName(op), refusal);
  }
  if (fxOpIs(op, "device.launch"))
    return convertLaunch(function, op);
  if (fxOpIs(op, "device.to_device") || fxOpIs(op, "device.to_host"))
    return convertTransfer(function, op);
  if (fxOpIs(op, "device.host_call"))
    callDeclared(function, op, fxTextOf(fxAttribute(op, "callee")));
  else if (fxIsCall(op) && fxHas(op, "fx.claimed"))
    callDeclared(
        function, op,
        fxArenaFormat(f->arena, "%s_%s_%zu", function->name, fxCallTarget(op), f->valueCount));
  else if (fxOpIs(op, "fx.get_attr"))
    addParameter(function, mlirOperationGetResult(op, 0),
                 fxArenaFormat(f->arena, "{fxmlir.attribute = %s}",
                               quote(function->converter, fxCallTarget(op))));
  else
    return fxOpError(op, "'%s' has no upstream form; run fx-to-device first", fxOpName(op));
  return true;
}

static void finishFunction(Function *function, FxValues results, const char *visibility) {
  FxFunction *f = &function->f;
  FxNames types = {};
  FX_EACH (result, results)
    FX_PUSH(f->arena, types, convertType(f, *result));
  FX_EACH (written, function->written) {
    FX_PUSH(f->arena, results, *written);
    FX_PUSH(f->arena, types,
            fxArenaFormat(f->arena, "%s {fxmlir.writes = %s}", convertType(f, *written),
                          (const char *)fxMapGet(&function->places, written->ptr)));
  }
  fxWriteOp(f, "func.return %s%s%s", fxJoinNames(f, namesOf(f, results)),
            results.count ? " : " : "", joinTypes(f, results));
  FX_EACH (symbol, f->freeSymbols)
    FX_PUSH(f->arena, function->parameters,
            fxArenaFormat(f->arena, "%s: index {fxmlir.symbol = \"%s\"} %s",
                          (const char *)fxMapGet(&f->symbols, *symbol), (*symbol)->name,
                          f->location));
  fxTextFormat(f->arena, &function->converter->module, "func.func %s @%s(%s) -> (%s) {\n%s} %s\n",
               visibility, quote(function->converter, function->name),
               fxJoinNames(f, function->parameters), fxJoinNames(f, types), f->body.items,
               f->location);
}

// Makes a function of a graph or a launch.
static bool convertBody(Function *function, MlirOperation owner, const char *visibility) {
  FxFunction *f = &function->f;
  MlirBlock body = fxOpBody(owner);
  MlirOperation end = mlirBlockGetTerminator(body);
  FxValues arguments = fxBlockArguments(f->arena, body);
  if (!checkTypes(f, owner, arguments))
    return false;
  locateAt(f, owner);
  FX_EACH (argument, arguments)
    addParameter(function, *argument, "");
  FX_EACH_OP (op, body)
    if (op.ptr != end.ptr && !convertOp(function, op))
      return false;
  locateAt(f, owner);
  finishFunction(function, fxOperands(f->arena, end), visibility);
  return true;
}

bool fxConvertToLinalg(FxPassRun *run) {
  Converter converter = {run};
  MlirBlock body = fxOpBody(run->module);
  fxTextFormat(run->arena, &converter.module, "module {\n");
  FX_EACH_OP (op, body)
    if (fxIsProgram(op) &&
        !convertBody(&(Function){{run->arena, run->sizes}, &converter, fxGraphName(op)}, op, ""))
      return false;
  fxTextFormat(run->arena, &converter.module, "}");
  MlirModule converted = mlirModuleCreateParse(run->context, fxString(converter.module.items));
  if (mlirModuleIsNull(converted))
    return fxOpError(run->module, "the program has no valid form in upstream dialects");

  FX_EACH_OP (op, body)
    if (fxOpIs(op, "fx.graph"))
      mlirOperationDestroy(op);
  FX_EACH_OP (op, mlirModuleGetBody(converted)) {
    mlirOperationRemoveFromParent(op);
    mlirBlockAppendOwnedOperation(body, op);
  }
  mlirModuleDestroy(converted);
  return true;
}
