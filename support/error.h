#pragma once

#include "fxmlir/target.h"

// Fills in `error` and returns false.
[[gnu::format(printf, 3, 4)]] bool fxFail(FxError *error, FxErrorKind kind, const char *format,
                                          ...);
