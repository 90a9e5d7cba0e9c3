// What the fuzzers share.
#pragma once

#include "dialect/context.h"

// A context that drops diagnostics. It lasts until the next call.
MlirContext fxFuzzContext(void);

// Parses `data`, and aborts unless it gets a diagnostic, or prints as text that reads back the
// same.
void fxCheckReading(const uint8_t *data, size_t size);

// Replaces the text in `data` by that of a module with a few ops edited, and returns its size. The
// result parses, and if `mustVerify` it also verifies. Returns `size` if no edit would do.
size_t fxMutateModule(uint8_t *data, size_t size, size_t capacity, unsigned seed, bool mustVerify);

[[noreturn]] void fxReportFinding(const char *what, const char *detail);
