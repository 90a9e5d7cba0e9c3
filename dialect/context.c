#include "dialect/context.h"

#include "dialect/limits.h"
#include "dialect/shim.h"
#include "dialect/verify.h"

#include <string.h>

MlirContext fxContextCreate(void) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  fxRegisterDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, /*threadingEnabled=*/false);
  mlirDialectRegistryDestroy(registry);
  mlirContextLoadAllAvailableDialects(context);
  return context;
}

static bool startsWith(MlirStringRef text, const char *prefix) {
  return text.length >= strlen(prefix) && !memcmp(text.data, prefix, strlen(prefix));
}

// Returns the place of the last character of the string or comment that starts at `at`.
static size_t skipOpaque(MlirStringRef text, size_t at) {
  bool isString = text.data[at] == '"';
  for (at++; at < text.length && text.data[at] != '\n' && text.data[at] != '\r'; at++) {
    if (isString && text.data[at] == '"')
      return at;
    at += isString && text.data[at] == '\\';
  }
  return at - 1;
}

bool fxVerifyText(MlirStringRef *ir, FxError *error) {
  static constexpr char byteOrderMark[] = "\xEF\xBB\xBF";
  if (startsWith(*ir, "ML\xEFR"))
    return true;
  if (startsWith(*ir, "\xFF\xFE") || startsWith(*ir, "\xFE\xFF"))
    return fxFail(error, FX_ERROR_FAILED, "the text is UTF-16; save it as UTF-8");
  if (startsWith(*ir, byteOrderMark))
    *ir = mlirStringRefCreate(ir->data + strlen(byteOrderMark), ir->length - strlen(byteOrderMark));
  size_t line = 1;
  int depth = 0;
  for (size_t at = 0; at < ir->length; at++) {
    char c = ir->data[at];
    if (c == '"' || (c == '/' && at && ir->data[at - 1] == '/'))
      at = skipOpaque(*ir, at);
    else if (c == '(' || c == '[' || c == '{' || c == '<')
      depth++;
    else if (depth && (c == ')' || c == ']' || c == '}' || (c == '>' && ir->data[at - 1] != '-')))
      depth--;
    line += c == '\n';
    if (depth > fxMaxNesting)
      return fxFail(error, FX_ERROR_FAILED, "brackets are nested more than %d deep on line %zu",
                    fxMaxNesting, line);
  }
  return true;
}

MlirModule fxParseModule(MlirContext context, const char *ir, size_t length, FxError *error) {
  MlirStringRef text = mlirStringRefCreate(ir, length);
  if (!fxVerifyText(&text, error))
    return (MlirModule){};
  FxArena arena = {};
  text.data = fxArenaText(&arena, text.data, text.length); // The lexer needs a terminator.
  MlirDiagnosticHandlerID handler = fxCaptureErrors(context, error);
  MlirModule module = mlirModuleCreateParse(context, text);
  mlirContextDetachDiagnosticHandler(context, handler);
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
  // Text that came from no file has the name "-".
  if (startsWith(fxString(source), "-:"))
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
