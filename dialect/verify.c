// Checks the ops of the fx dialect and the steps of the device dialect. An op is checked before the
// ops inside it, so it may rely on their names but on nothing else.
#include "dialect/verify.h"

#include "dialect/call.h"
#include "dialect/graph.h"
#include "dialect/limits.h"

#include <ctype.h>

// The types of an op's operands or results, of a block's arguments, or of a function's results.
typedef struct Types {
  enum { OPERANDS, RESULTS, ARGUMENTS, RETURNED } kind;
  MlirOperation op;
} Types;

static MlirType graphType(MlirOperation graph) {
  return mlirTypeAttrGetValue(fxAttribute(graph, "function_type"));
}

// Null past the end.
static MlirType typeAt(Types types, intptr_t i) {
  MlirOperation op = types.op;
  MlirValue value = {};
  if (types.kind == OPERANDS && i < mlirOperationGetNumOperands(op))
    value = mlirOperationGetOperand(op, i);
  else if (types.kind == RESULTS && i < mlirOperationGetNumResults(op))
    value = mlirOperationGetResult(op, i);
  else if (types.kind == ARGUMENTS && i < mlirBlockGetNumArguments(fxOpBody(op)))
    value = mlirBlockGetArgument(fxOpBody(op), i);
  else if (types.kind == RETURNED && i < mlirFunctionTypeGetNumResults(graphType(op)))
    return mlirFunctionTypeGetResult(graphType(op), i);
  return value.ptr ? mlirValueGetType(value) : (MlirType){};
}

// `what` names the values of `given`, as in "operand".
static bool verifySameTypes(const char *what, Types given, Types expected) {
  for (intptr_t i = 0;; i++) {
    MlirType have = typeAt(given, i), want = typeAt(expected, i);
    if (have.ptr == want.ptr && have.ptr)
      continue;
    if (have.ptr == want.ptr)
      return true;
    FxArena arena = {};
    fxOpError(given.op, "%s %td of %s is %s, but %s expects %s", what, i, fxOpName(given.op),
              have.ptr ? fxTypeText(&arena, have) : "missing", fxOpName(expected.op),
              want.ptr ? fxTypeText(&arena, want) : "no more");
    fxArenaFree(&arena);
    return false;
  }
}

static bool verifyRanks(Types types) {
  MlirType type;
  for (intptr_t i = 0; (type = typeAt(types, i)).ptr; i++)
    if (mlirTypeIsARankedTensor(type) && mlirShapedTypeGetRank(type) > fxMaxRank)
      return fxOpError(types.op, "a tensor may have at most %d axes", fxMaxRank);
  return true;
}

static bool isTag(MlirStringRef word) {
  for (size_t i = 0; i < word.length; i++)
    if (!isalpha((unsigned char)word.data[i]) && word.data[i] != '_' &&
        !(i && isdigit((unsigned char)word.data[i])))
      return false;
  return word.length;
}

// Whether the custom syntax can spell `argument`. `*operand` counts the operands met so far.
static bool isArgument(MlirAttribute argument, int depth, intptr_t *operand) {
  if (mlirAttributeIsADictionary(argument) && mlirDictionaryAttrGetNumElements(argument) == 1) {
    MlirNamedAttribute tagged = mlirDictionaryAttrGetElement(argument, 0);
    return isTag(mlirIdentifierStr(tagged.name)) && mlirAttributeIsAArray(tagged.attribute) &&
           isArgument(tagged.attribute, depth, operand);
  }
  if (mlirAttributeIsAArray(argument)) {
    for (size_t i = 0, count = fxLength(argument); i < count; i++)
      if (depth > fxMaxNesting || !isArgument(fxElement(argument, i), depth + 1, operand))
        return false;
    return true;
  }
  if (mlirAttributeIsAFloat(argument))
    return mlirTypeIsAF64(mlirAttributeGetType(argument));
  if (!mlirAttributeIsAInteger(argument) || mlirAttributeIsABool(argument))
    return mlirAttributeIsABool(argument) || mlirAttributeIsAString(argument) ||
           mlirAttributeIsAUnit(argument);
  MlirType type = mlirAttributeGetType(argument);
  return mlirTypeIsAIndex(type)
             ? fxIntegerOf(argument, -1) == (*operand)++
             : mlirIntegerTypeIsSignless(type) && mlirIntegerTypeGetWidth(type) == 64;
}

static bool verifyKeywords(MlirOperation op, size_t argumentCount) {
  MlirAttribute keywords = fxAttribute(op, "keywords");
  if (fxLength(keywords) > argumentCount)
    return fxOpError(op, "there are more keywords than arguments");
  FxArena arena = {};
  FxMap seen = {};
  const char *bad = nullptr;
  for (size_t i = 0; i < fxLength(keywords) && !bad; i++) {
    const char *keyword = fxTextOf(fxElement(keywords, i));
    void **slot = fxMapSlot(&arena, &seen, keyword);
    bad = *slot || !*keyword ? keyword : nullptr;
    *slot = &seen;
  }
  fxArenaFree(&arena);
  return !bad || fxOpError(op, "keyword '%s' is %s", bad, *bad ? "given twice" : "empty");
}

static bool verifyArguments(MlirOperation op) {
  MlirAttribute args = fxAttribute(op, "args");
  intptr_t operands = 0;
  if (args.ptr && (!isArgument(args, 0, &operands) || operands != mlirOperationGetNumOperands(op)))
    return fxOpError(op, "args must hold only arguments, and each operand once, in order");
  return verifyKeywords(op, fxLength(args));
}

bool fxVerifyGetAttr(MlirOperation op) { return verifyRanks((Types){RESULTS, op}); }

bool fxVerifyCall(MlirOperation op) {
  if (fxHas(op, "fx.reason") && (fxHas(op, "fx.lowered") || fxHas(op, "fx.claimed")))
    return fxOpError(op, "a call with an fx.reason cannot be lowered or claimed");
  MlirAttribute id = fxAttribute(op, "fx.id");
  return (!id.ptr || fxVerifyAttribute(op, "fx.id", id)) && verifyArguments(op) &&
         verifyRanks((Types){RESULTS, op});
}

static bool isOnDevice(MlirValue value) {
  MlirOperation op = fxDefiningOp(value);
  return fxOpIs(op, "device.launch") || fxOpIs(op, "device.to_device");
}

static bool verifyOnHost(MlirOperation op, intptr_t firstOperand) {
  for (intptr_t i = firstOperand; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = mlirOperationGetOperand(op, i);
    if (isOnDevice(operand) && mlirTypeIsARankedTensor(mlirValueGetType(operand)))
      return fxOpError(op, "operand %td of %s is on the device; it needs a device.to_host", i,
                       fxOpName(op));
  }
  return true;
}

bool fxVerifyOutput(MlirOperation op) {
  return verifyArguments(op) && verifyOnHost(op, 0) &&
         verifySameTypes("operand", (Types){OPERANDS, op},
                         (Types){RETURNED, mlirOperationGetParentOperation(op)});
}

// Checks that the body of `parent` ends with `terminator`, and that `mayHold` each op before it.
// `rule` says what it may hold.
static bool verifyBody(MlirOperation parent, const char *terminator, bool (*mayHold)(MlirOperation),
                       const char *rule) {
  MlirOperation last = mlirBlockGetTerminator(fxOpBody(parent));
  if (!fxOpIs(last, terminator))
    return fxOpError(parent, "%s must end with %s", fxOpName(parent), terminator);
  FX_EACH_OP (op, fxOpBody(parent))
    if (op.ptr != last.ptr && !mayHold(op))
      return fxOpError(op, "%s is not allowed here: %s", fxOpName(op), rule);
  return true;
}

static bool isNode(MlirOperation op) {
  return fxIsCall(op) || fxOpIs(op, "fx.get_attr") || fxOpIs(op, "fx.annotate") ||
         fxIsComputeOp(op);
}

static bool isProgramStep(MlirOperation op) { return fxIsStep(op) || fxOpIs(op, "fx.get_attr"); }

static bool runsOnDevice(MlirOperation op) {
  return fxIsComputeOp(op) || (fxIsCall(op) && fxHas(op, "fx.claimed"));
}

static constexpr char nodeRule[] = "a graph holds fx ops and device compute ops";

bool fxVerifyGraph(MlirOperation op) {
  if (!*fxGraphName(op))
    return fxOpError(op, "a graph needs a name");
  if (!fxVerifyArgumentAttributes(op) || !verifyRanks((Types){ARGUMENTS, op}))
    return false;
  if (fxHas(op, "fx.results"))
    return verifyBody(op, "fx.output", fxIsComputeOp, "a lowered graph holds only compute ops");
  if (fxIsProgram(op) && fxIsOutlined(op))
    return verifyBody(op, "fx.output", isProgramStep,
                      "a program that has steps holds only steps and fx.get_attr");
  return verifyBody(op, "fx.output", isNode, nodeRule);
}

static bool verifyRegionTypes(MlirOperation op) {
  MlirOperation yield = mlirBlockGetTerminator(fxOpBody(op));
  return verifySameTypes("operand", (Types){OPERANDS, op}, (Types){ARGUMENTS, op}) &&
         verifySameTypes("operand", (Types){OPERANDS, yield}, (Types){RESULTS, op});
}

bool fxVerifyAnnotate(MlirOperation op) {
  return fxVerifyAnnotation(op, fxAttribute(op, "annotation")) &&
         verifyBody(op, "fx.yield", isNode, nodeRule) && verifyRegionTypes(op);
}

bool fxVerifyLaunch(MlirOperation op) {
  for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); i++) {
    MlirValue operand = mlirOperationGetOperand(op, i);
    if (!isOnDevice(operand) && mlirTypeIsARankedTensor(mlirValueGetType(operand)))
      return fxOpError(op, "operand %td of device.launch is on the host; it needs a %s", i,
                       "device.to_device");
  }
  return verifyBody(op, "fx.yield", runsOnDevice, "a launch holds compute ops and claimed calls") &&
         verifyRegionTypes(op);
}

bool fxVerifyHostCall(MlirOperation op) { return verifyOnHost(op, 0); }

bool fxVerifyToDevice(MlirOperation op) { return verifyOnHost(op, 0); }

bool fxVerifyToHost(MlirOperation op) {
  if (!fxOpIs(fxDefiningOp(mlirOperationGetOperand(op, 0)), "device.launch"))
    return fxOpError(op, "device.to_host takes a launch's result");
  return verifyOnHost(op, 1);
}

// Checks that `lowered` gives, in order, at least those results of `call` that are used.
static bool verifyLoweredResults(MlirOperation call, MlirOperation lowered) {
  MlirAttribute listed = fxAttribute(lowered, "fx.results");
  intptr_t given = 0;
  bool fits = listed.ptr;
  for (intptr_t i = 0; fits && i < mlirOperationGetNumResults(call); i++) {
    MlirValue result = mlirOperationGetResult(call, i);
    fits = fxIntegerOf(fxElement(listed, given), -1) == i
               ? typeAt((Types){RETURNED, lowered}, given++).ptr == mlirValueGetType(result).ptr
               : !fxIsUsed(result) && !fxHas(call, "fx.writes");
  }
  if (fits && (size_t)given == fxLength(listed) && !typeAt((Types){RETURNED, lowered}, given).ptr)
    return true;
  return fxOpError(call, "@%s must give each result that is used, and list those in fx.results",
                   fxGraphName(lowered));
}

bool fxVerifyReferences(MlirOperation op,
                        MlirOperation (*lookUp)(MlirOperation op, MlirAttribute name, void *data),
                        void *data) {
  static const char *const attributes[] = {"fx.lowered", "fx.body", "callee"};
  for (size_t i = 0; i < FX_COUNT(attributes) - fxIsCall(op); i++) {
    MlirAttribute name = fxAttribute(op, attributes[i]);
    if (!name.ptr || !mlirAttributeIsAFlatSymbolRef(name))
      continue;
    MlirOperation graph = lookUp(op, name, data);
    if (!fxOpIs(graph, "fx.graph") || fxIsProgram(graph))
      return fxOpError(op, "@%s is not a private fx.graph", fxTextOf(name));
    bool isLowered = i == 0;
    if (!verifySameTypes("operand", (Types){OPERANDS, op}, (Types){ARGUMENTS, graph}) ||
        !(isLowered ? verifyLoweredResults(op, graph)
                    : verifySameTypes("result", (Types){RESULTS, op}, (Types){RETURNED, graph})))
      return false;
  }
  return true;
}
