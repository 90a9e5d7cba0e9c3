#include "support/error.h"

#include <stdarg.h>
#include <stdio.h>

bool fxFail(FxError *error, FxErrorKind kind, const char *format, ...) {
  // Built apart, so that an argument may be the message that this one adds context to.
  FxError described = {.kind = kind};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(described.message, sizeof described.message, format, arguments);
  va_end(arguments);
  *error = described;
  return false;
}
