// A pass of your own: it replaces each preserved `LlamaRMSNorm` by one `aten.rms_norm`.
//
//   fxmlir config --pass-cflags --pass-libs |
//       xargs cc -shared -fPIC replace_rms_norm.c -o libReplaceRmsNorm.so
//
//   fxmlir.preserve(LlamaRMSNorm)
//   torch.compile(model, backend="fxmlir", options={
//       "plugins": ["./libReplaceRmsNorm.so"], "passes": ["replace-rms-norm"]})
#include <fxmlir/pass.h>

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>

#include <string.h>

static MlirStringRef text(const char *characters) {
  return mlirStringRefCreateFromCString(characters);
}

static MlirAttribute attribute(MlirOperation op, const char *name) {
  return mlirOperationGetAttributeByName(op, text(name));
}

static bool endsWith(MlirAttribute string, const char *suffix) {
  if (mlirAttributeIsNull(string) || !mlirAttributeIsAString(string))
    return false;
  MlirStringRef value = mlirStringAttrGetValue(string);
  size_t length = strlen(suffix);
  return value.length >= length && !memcmp(value.data + value.length - length, suffix, length);
}

// The call takes the input and then the weight, in the order in which its body first uses them.
static bool isRmsNorm(MlirOperation op) {
  return endsWith(attribute(op, "fx.class"), ".LlamaRMSNorm") &&
         !mlirAttributeIsNull(attribute(op, "fx.body")) && mlirOperationGetNumOperands(op) == 2 &&
         mlirOperationGetNumResults(op) == 1;
}

// Epsilon is a Python number, so it is not an operand: the body adds it to the variance.
static MlirWalkResult findEpsilon(MlirOperation op, void *epsilon) {
  if (!endsWith(attribute(op, "target"), "aten.add.Tensor"))
    return MlirWalkResultAdvance;
  MlirAttribute added = mlirArrayAttrGetElement(attribute(op, "args"), 1);
  if (mlirAttributeIsAFloat(added))
    *(MlirAttribute *)epsilon = added;
  return MlirWalkResultInterrupt;
}

// Makes `call` into rms_norm(input, [width], weight, epsilon), with its marks and its source line.
static void replace(MlirOperation call, int64_t width, MlirAttribute epsilon) {
  MlirContext context = mlirOperationGetContext(call);
  MlirType operandNumber = mlirIndexTypeGet(context);
  MlirAttribute size = mlirIntegerAttrGet(mlirIntegerTypeGet(context, 64), width);
  MlirAttribute arguments[] = {mlirIntegerAttrGet(operandNumber, 0),
                               mlirArrayAttrGet(context, 1, &size),
                               mlirIntegerAttrGet(operandNumber, 1), epsilon};
  MlirValue operands[] = {mlirOperationGetOperand(call, 0), mlirOperationGetOperand(call, 1)};
  MlirValue result = mlirOperationGetResult(call, 0);
  MlirType type = mlirValueGetType(result);

  MlirOperationState state =
      mlirOperationStateGet(text("fx.call_function"), mlirOperationGetLocation(call));
  mlirOperationStateAddOperands(&state, 2, operands);
  mlirOperationStateAddResults(&state, 1, &type);
  MlirOperation norm = mlirOperationCreate(&state);
  mlirOperationSetAttributeByName(norm, text("target"),
                                  mlirStringAttrGet(context, text("aten.rms_norm.default")));
  mlirOperationSetAttributeByName(norm, text("args"), mlirArrayAttrGet(context, 4, arguments));
  static const char *const kept[] = {"fx.annotation", "fx.modules", "fx.strides"};
  for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
    if (!mlirAttributeIsNull(attribute(call, kept[i])))
      mlirOperationSetAttributeByName(norm, text(kept[i]), attribute(call, kept[i]));

  mlirBlockInsertOwnedOperationBefore(mlirOperationGetBlock(call), call, norm);
  mlirValueReplaceAllUsesOfWith(result, mlirOperationGetResult(norm, 0));
  mlirOperationDestroy(call);
}

// A call that is left alone is inlined later.
static MlirWalkResult visit(MlirOperation op, void *graphs) {
  if (!isRmsNorm(op))
    return MlirWalkResultAdvance;
  MlirStringRef name = mlirFlatSymbolRefAttrGetValue(attribute(op, "fx.body"));
  MlirAttribute epsilon = {};
  mlirOperationWalk(mlirSymbolTableLookup(*(MlirSymbolTable *)graphs, name), findEpsilon, &epsilon,
                    MlirWalkPreOrder);
  MlirType weight = mlirValueGetType(mlirOperationGetOperand(op, 1));
  if (!mlirAttributeIsNull(epsilon) && mlirTypeIsARankedTensor(weight) &&
      mlirShapedTypeGetRank(weight) == 1 && mlirShapedTypeHasStaticShape(weight))
    replace(op, mlirShapedTypeGetDimSize(weight, 0), epsilon);
  return MlirWalkResultAdvance;
}

static bool run(MlirOperation module) {
  MlirSymbolTable graphs = mlirSymbolTableCreate(module);
  mlirOperationWalk(module, visit, &graphs, MlirWalkPostOrder);
  mlirSymbolTableDestroy(graphs);
  return true;
}

const FxUserPass *fxGetPasses(size_t *count) {
  static const FxUserPass pass = {"replace-rms-norm", "Replace LlamaRMSNorm by aten.rms_norm", run};
  *count = 1;
  return &pass;
}
