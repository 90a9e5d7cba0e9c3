// Edits parsed IR, because few edits of bytes get past the parser.
#include "dialect/call.h"
#include "test/fuzz/fuzz.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// libFuzzer limits only wall time, but stops in good order on this signal.
static void stop(int) { raise(SIGUSR1); }

int LLVMFuzzerInitialize(int *, char ***) {
  sigaction(SIGXCPU, &(struct sigaction){.sa_handler = stop}, nullptr);
  return 0;
}

void fxReportFinding(const char *what, const char *detail) {
  fprintf(stderr, "FINDING: %s: %s\n", what, detail);
  abort();
}

static MlirLogicalResult ignore(MlirDiagnostic, void *) { return mlirLogicalResultSuccess(); }

MlirContext fxFuzzContext(void) {
  static MlirContext context;
  static unsigned uses;
  if (uses++ % 1000 == 0) {
    if (context.ptr)
      mlirContextDestroy(context);
    context = fxContextCreate();
    mlirContextAttachDiagnosticHandler(context, ignore, nullptr, nullptr);
  }
  return context;
}

static const char *reprint(FxArena *arena, const char *text, size_t size, FxError *error) {
  MlirModule module = fxParseModule(fxFuzzContext(), text, size, error);
  FxPrinter printer = {arena};
  if (module.ptr) {
    mlirOperationPrint(mlirModuleGetOperation(module), fxPrinterAppend, &printer);
    mlirModuleDestroy(module);
  }
  return printer.text.items;
}

void fxCheckReading(const uint8_t *data, size_t size) {
  FxArena arena = {};
  FxError error;
  const char *text = reprint(&arena, (const char *)data, size, &error);
  if (!text && !error.message[0])
    fxReportFinding("reading", "it failed without a diagnostic");
  if (text && !reprint(&arena, text, strlen(text), &error))
    fxReportFinding("printing", error.message);
  fxArenaFree(&arena);
}

typedef struct Mutator {
  FxArena *arena;
  MlirContext context;
  unsigned seed;
  FxOperations ops;
} Mutator;

static size_t below(Mutator *mutator, size_t count) { return rand_r(&mutator->seed) % count; }

#define PICK(mutator, array) (array)[below(mutator, FX_COUNT(array))]

static MlirOperation anyOp(Mutator *mutator) {
  return mutator->ops.items[below(mutator, mutator->ops.count)];
}

static MlirAttribute parseAttribute(Mutator *mutator, const char *text) {
  return mlirAttributeParseGet(mutator->context, fxString(text));
}

// A value that `op` may use, or null.
static MlirValue valueBefore(Mutator *mutator, MlirOperation op) {
  MlirBlock block = mlirOperationGetBlock(op);
  FxValues values = fxBlockArguments(mutator->arena, block);
  FX_EACH_OP (earlier, block) {
    if (earlier.ptr == op.ptr)
      break;
    for (intptr_t i = 0; i < mlirOperationGetNumResults(earlier); i++)
      FX_PUSH(mutator->arena, values, mlirOperationGetResult(earlier, i));
  }
  return values.count ? values.items[below(mutator, values.count)] : (MlirValue){};
}

static MlirAttribute changedAttribute(Mutator *mutator, MlirAttribute old) {
  static const char *const oddities[] = {"0",
                                         "1",
                                         "2",
                                         "3",
                                         "-1",
                                         "-2",
                                         "64",
                                         "9223372036854775807",
                                         "-9223372036854775808",
                                         "true",
                                         "false",
                                         "unit",
                                         "0.5",
                                         "0x7FF0000000000000 : f64",
                                         "[]",
                                         "[0]",
                                         "[1, 0]",
                                         "[-1, 2, 0]",
                                         "\"\"",
                                         "\"s0\"",
                                         "\"s0*s1 + 1\"",
                                         "\"host\"",
                                         "{}",
                                         "0 : index",
                                         "{dtype = [\"int64\"]}",
                                         "{dtype = [\"float16\"]}",
                                         "{dtype = [\"bool\"]}",
                                         "array<i64>",
                                         "array<i64: 0>",
                                         "array<i64: 1, 0>",
                                         "array<i64: -1, 5>",
                                         "@forward",
                                         "f32",
                                         "1 : i128"};
  size_t length = fxLength(old);
  if (!length || !below(mutator, 5))
    return parseAttribute(mutator, PICK(mutator, oddities));
  FX_VECTOR(MlirAttribute) items = {};
  size_t chosen = below(mutator, length), edit = below(mutator, 5);
  for (size_t i = 0; i < length; i++) {
    if (i != chosen || edit == 0)
      FX_PUSH(mutator->arena, items, fxElement(old, i));
    if (i == chosen && edit != 1)
      FX_PUSH(mutator->arena, items, changedAttribute(mutator, fxElement(old, i)));
  }
  return mlirArrayAttrGet(mutator->context, (intptr_t)items.count, items.items);
}

// Changes, removes or borrows an attribute.
static void editAttribute(Mutator *mutator, MlirOperation op) {
  MlirOperation source = below(mutator, 4) ? op : anyOp(mutator);
  intptr_t count = mlirOperationGetNumAttributes(source);
  if (!count)
    return;
  MlirNamedAttribute named = mlirOperationGetAttribute(source, (intptr_t)below(mutator, count));
  if (source.ptr == op.ptr)
    named.attribute =
        below(mutator, 8) ? changedAttribute(mutator, named.attribute) : (MlirAttribute){};
  fxSetAttribute(op, mlirIdentifierStr(named.name).data, named.attribute);
}

static void addFact(Mutator *mutator, MlirOperation op) {
  static const char *const facts[][2] = {
      {"fx.views", "[0]"},
      {"fx.views", "[1]"},
      {"fx.views", "[0, -1]"},
      {"fx.writes", "[0]"},
      {"fx.writes", "[1]"},
      {"fx.effect", "\"random\""},
      {"fx.effect", "\"ordered\""},
      {"fx.effect", "\"barrier\""},
      {"fx.claimed", "unit"},
      {"fx.claimed", "\"fx\""},
      {"fx.constant", "unit"},
      {"fx.reason", "\"why\""},
      {"fx.strides", "[[1, \"s0\"]]"},
      {"fx.offsets", "[3]"},
      {"fx.annotation", "{placement = \"host\"}"},
      {"fx.annotation", "{placement = \"device\"}"},
      {"fx.annotation", "{placement = \"constant\"}"},
      {"fx.annotation", "{stream = [1, 0.5]}"},
      {"fx.preserved", "[{scope = 1, path = \"m\", class = \"M\"}]"},
      {"sym_visibility", "\"public\""},
  };
  const char *const *fact = PICK(mutator, facts);
  fxSetAttribute(op, fact[0], parseAttribute(mutator, fact[1]));
}

static void editOperands(Mutator *mutator, MlirOperation op) {
  FxValues operands = fxOperands(mutator->arena, op);
  MlirValue value = valueBefore(mutator, op);
  bool isVariadic = fxOpIs(op, "fx.output") && !fxHas(op, "args");
  if (operands.count && !below(mutator, 8))
    operands.count--;
  else if (value.ptr && (isVariadic || !operands.count || !below(mutator, 8)))
    FX_PUSH(mutator->arena, operands, value);
  else if (value.ptr)
    operands.items[below(mutator, operands.count)] = value;
  mlirOperationSetOperands(op, (intptr_t)operands.count, operands.items);
}

static void editType(Mutator *mutator, MlirOperation op) {
  static const char *const types[] = {"tensor<f32>",
                                      "tensor<4xf32>",
                                      "tensor<4xi64>",
                                      "tensor<4xi1>",
                                      "tensor<0xf32>",
                                      "tensor<2x3xf32>",
                                      "tensor<1x1xbf16>",
                                      "tensor<2x3xui8>",
                                      "tensor<2x0x4xf32>",
                                      "tensor<1x2x3x4xf32>",
                                      "tensor<?xf32>",
                                      "tensor<*xf32>",
                                      "tensor<4xcomplex<f32>>",
                                      "tensor<4611686018427387904x4xf32>",
                                      "tensor<?xf32, #fx.sizes<\"s0\">>",
                                      "tensor<?x?xf32, #fx.sizes<\"s0\", \"2*s1\">>",
                                      "tensor<4xf32, 1>",
                                      "!fx.size<\"s0\">",
                                      "!fx.size<\"2\">",
                                      "!fx.object",
                                      "i64"};
  MlirValue value = valueBefore(mutator, op);
  if (value.ptr)
    mlirValueSetType(value, mlirTypeParseGet(mutator->context, fxString(PICK(mutator, types))));
}

// Inserts a copy of some op that reads values of this block, and lets `op` use it.
static void insertCopy(Mutator *mutator, MlirOperation op) {
  MlirOperation source = anyOp(mutator);
  if (!valueBefore(mutator, op).ptr || fxOpIs(source, "fx.graph"))
    return;
  MlirOperation copy = mlirOperationClone(source);
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(copy); i++)
    mlirOperationSetOperand(copy, i, valueBefore(mutator, op));
  mlirBlockInsertOwnedOperationBefore(mlirOperationGetBlock(op), op, copy);
  if (mlirOperationGetNumResults(copy) && mlirOperationGetNumOperands(op) && below(mutator, 2))
    mlirOperationSetOperand(op, 0, mlirOperationGetResult(copy, 0));
}

// Most edits would otherwise fail on the graph's type alone.
static void repairSignature(Mutator *mutator, MlirOperation graph) {
  MlirOperation output = mlirBlockGetTerminator(fxOpBody(graph));
  FxValues inputs = fxBlockArguments(mutator->arena, fxOpBody(graph));
  FxValues results = fxOperands(mutator->arena, output);
  MlirType type = mlirFunctionTypeGet(mutator->context, (intptr_t)inputs.count,
                                      fxTypesOf(mutator->arena, inputs), (intptr_t)results.count,
                                      fxTypesOf(mutator->arena, results));
  fxSetAttribute(graph, "function_type", mlirTypeAttrGet(type));
}

static MlirWalkResult collect(MlirOperation op, void *data) {
  Mutator *mutator = data;
  if (!fxOpIs(op, "builtin.module"))
    FX_PUSH(mutator->arena, mutator->ops, op);
  return MlirWalkResultAdvance;
}

// Returns the generic text of an edited copy of `module`, or null.
static const char *attempt(Mutator *mutator, MlirOperation module, bool mustVerify) {
  static void (*const edits[])(Mutator *, MlirOperation) = {
      editAttribute, editAttribute, addFact, editOperands, editType, insertCopy};
  MlirOperation copy = mlirOperationClone(module);
  mutator->ops.count = 0;
  mlirOperationWalk(copy, collect, mutator, MlirWalkPreOrder);
  for (size_t count = 1 + below(mutator, 3); mutator->ops.count && count--;) {
    MlirOperation op = anyOp(mutator);
    PICK(mutator, edits)(mutator, op);
  }
  FX_EACH (op, mutator->ops)
    if (fxOpIs(*op, "fx.graph") && (mustVerify || below(mutator, 8)))
      repairSignature(mutator, *op);
  FxPrinter printer = {mutator->arena};
  MlirOpPrintingFlags flags = mlirOpPrintingFlagsCreate();
  mlirOpPrintingFlagsPrintGenericOpForm(flags);
  if (!mustVerify || mlirOperationVerify(copy))
    mlirOperationPrintWithFlags(copy, flags, fxPrinterAppend, &printer);
  mlirOpPrintingFlagsDestroy(flags);
  mlirOperationDestroy(copy);
  return printer.text.items;
}

size_t fxMutateModule(uint8_t *data, size_t size, size_t capacity, unsigned seed, bool mustVerify) {
  FxArena arena = {};
  Mutator mutator = {&arena, fxFuzzContext(), seed};
  FxError error;
  MlirModule module = fxParseModule(mutator.context, (const char *)data, size, &error);
  const char *text = nullptr;
  for (int tries = 0; module.ptr && !text && tries < 20; tries++)
    text = attempt(&mutator, mlirModuleGetOperation(module), mustVerify);
  if (text && strlen(text) < capacity)
    size = stpcpy((char *)data, text) - (char *)data;
  if (module.ptr)
    mlirModuleDestroy(module);
  fxArenaFree(&arena);
  return size;
}
