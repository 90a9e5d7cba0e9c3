// What the files of `fxmlir._native` share.
#pragma once

#include <Python.h>

#include "passes/pipeline.h"
#include "support/arena.h"

// Raises `error` as the matching subclass of `fxmlir.Error`, and returns null. An exception that is
// already pending becomes its cause, or stands as it is where `error` has no message.
PyObject *fxPyRaise(const FxError *error);

// Makes `error` stand for the pending exception, and returns false.
bool fxPyPending(FxError *error);

// Returns a null module, with a TypeError, for anything but a `Module`. The object owns the module.
MlirModule fxPyModuleGet(PyObject *object);

// Reads a tuple of strings into `arena`. The text lives as long as the tuple, and null follows the
// last.
bool fxPyReadTexts(FxArena *arena, PyObject *tuple, FxTextList *texts);

// A tuple of the new references that `make` returns. Null if one of them is.
PyObject *fxPyTuple(size_t count, PyObject *(*make)(const void *data, size_t index),
                    const void *data);
PyObject *fxPyTupleOf(void *const *objects, size_t count);

// The end of every `tp_dealloc`.
void fxPyFree(PyObject *self);

// A slot of a type. ISO C has no cast from a function pointer to `void *`, but POSIX does.
#define FX_PY_SLOT(slot, function) {slot, __extension__(void *)(function)}
