#include "dialect/context.h"

#include "dialect/input.h"
#include "dialect/shim.h"

#include <string.h>

MlirContext fxContextCreate(void) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  fxRegisterDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, /*threadingEnabled=*/false);
  mlirDialectRegistryDestroy(registry);
  mlirContextLoadAllAvailableDialects(context);
  return context;
}

static bool verifyInput(MlirContext context, MlirStringRef *ir, FxError *error) {
  if (fxIsBytecode(*ir))
    return fxVerifyBytecode(context, *ir, error);
  size_t line;
  return fxVerifyText(ir, &line, error) ||
         fxFail(error, FX_ERROR_FAILED, "line %zu: %s", line, error->message);
}

MlirModule fxParseModule(MlirContext context, const char *ir, size_t length, FxError *error) {
  FxArena arena = {};
  // The lexer needs a terminator.
  MlirStringRef text = mlirStringRefCreate(fxArenaText(&arena, ir, length), length);
  MlirModule module = {};
  if (verifyInput(context, &text, error)) {
    MlirDiagnosticHandlerID handler = fxCaptureErrors(context, error);
    module = mlirModuleCreateParse(context, text);
    mlirContextDetachDiagnosticHandler(context, handler);
  }
  fxArenaFree(&arena);
  return module;
}

const char *fxPrintOp(FxArena *arena, MlirOperation op) {
  MlirOpPrintingFlags flags = mlirOpPrintingFlagsCreate();
  mlirOpPrintingFlagsEnableDebugInfo(flags, /*enable=*/true, /*prettyForm=*/false);
  mlirOpPrintingFlagsAssumeVerified(flags);
  FxPrinter printer = {arena};
  mlirOperationPrintWithFlags(op, flags, fxPrinterAppend, &printer);
  mlirOpPrintingFlagsDestroy(flags);
  return printer.text.items;
}

static MlirLogicalResult captureError(MlirDiagnostic diagnostic, void *data) {
  FxError *error = data;
  if (mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticWarning)
    return mlirLogicalResultFailure();
  if (mlirDiagnosticGetSeverity(diagnostic) != MlirDiagnosticError || error->message[0])
    return mlirLogicalResultSuccess();
  FxArena arena = {};
  FxPrinter printer = {&arena};
  const char *source = fxSourceLine(&arena, mlirDiagnosticGetLocation(diagnostic));
  // Text that came from no file has the name "-", and bytecode has only a line 0.
  if (!strcmp(source, "-:0"))
    source = "";
  else if (!strncmp(source, "-:", strlen("-:")))
    source = fxArenaFormat(&arena, "line %s", source + strlen("-:"));
  fxTextFormat(&arena, &printer.text, "%s%s", source, *source ? ": " : "");
  mlirDiagnosticPrint(diagnostic, fxPrinterAppend, &printer);
  fxFail(error, FX_ERROR_FAILED, "%s", printer.text.items);
  fxArenaFree(&arena);
  return mlirLogicalResultSuccess();
}

MlirDiagnosticHandlerID fxCaptureErrors(MlirContext context, FxError *error) {
  *error = (FxError){};
  return mlirContextAttachDiagnosticHandler(context, captureError, error, nullptr);
}
