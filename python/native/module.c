// The module `fxmlir._native`, its exceptions, and its type for IR.
#include "python/native/module.h"

#include "dialect/context.h"
#include "fxmlir/fxmlir.h"
#include "passes/aten/lower.h"
#include "passes/pipeline.h"
#include "python/native/device.h"
#include "python/native/executable.h"
#include "python/native/reader.h"
#include "python/native/replay.h"

#include <string.h>

static PyObject *exceptions[FX_ERROR_MEMORY + 1], *moduleType;

PyObject *fxPyRaise(const FxError *error) {
  bool isPending = PyErr_Occurred();
  if (isPending && (!*error->message || !PyErr_ExceptionMatches(PyExc_Exception)))
    return nullptr;
  PyObject *type = nullptr, *cause = nullptr, *traceback = nullptr;
  if (isPending) {
    PyErr_Fetch(&type, &cause, &traceback);
    PyErr_NormalizeException(&type, &cause, &traceback);
    if (traceback)
      PyException_SetTraceback(cause, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
  }
  // A message may have been cut within a character.
  PyObject *message = PyUnicode_DecodeUTF8(
      error->message, (Py_ssize_t)strnlen(error->message, sizeof error->message), "replace");
  type = exceptions[(size_t)error->kind < FX_COUNT(exceptions) ? error->kind : FX_ERROR_FAILED];
  PyObject *exception = PyObject_CallFunction(type, "N", message);
  if (exception && cause)
    PyException_SetCause(exception, Py_NewRef(cause));
  if (exception)
    PyErr_SetObject(type, exception);
  Py_XDECREF(exception);
  Py_XDECREF(cause);
  return nullptr;
}

bool fxPyPending(FxError *error) {
  error->message[0] = '\0';
  return false;
}

bool fxPyReadTexts(FxArena *arena, PyObject *tuple, FxTextList *texts) {
  Py_ssize_t count = PyTuple_Size(tuple);
  if (count < 0)
    return false;
  const char **items = FX_NEW(arena, const char *, (size_t)count + 1);
  for (Py_ssize_t i = 0; i < count; i++)
    if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "s", &items[i]))
      return false;
  *texts = (FxTextList){items, (size_t)count};
  return true;
}

PyObject *fxPyTuple(size_t count, PyObject *(*make)(const void *data, size_t index),
                    const void *data) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)count);
  for (size_t i = 0; tuple && i < count; i++) {
    PyObject *item = make(data, i);
    if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) < 0)
      Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *newReference(const void *objects, size_t index) {
  return Py_NewRef(((PyObject *const *)objects)[index]);
}

PyObject *fxPyTupleOf(void *const *objects, size_t count) {
  return fxPyTuple(count, newReference, (const void *)objects);
}

void fxPyFree(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

typedef struct Module {
  PyObject base;
  MlirContext context;
  MlirModule module;
} Module;

MlirModule fxPyModuleGet(PyObject *object) {
  if (Py_IS_TYPE(object, (PyTypeObject *)moduleType))
    return ((Module *)object)->module;
  PyErr_Format(PyExc_TypeError, "expected a Module, but got %R", Py_TYPE(object));
  return (MlirModule){};
}

static PyObject *newModule(PyTypeObject *type, PyObject *arguments, PyObject *) {
  const char *ir;
  Py_ssize_t length;
  if (!PyArg_ParseTuple(arguments, "s#:Module", &ir, &length))
    return nullptr;
  Module *self = (Module *)PyType_GenericAlloc(type, 0);
  if (!self)
    return nullptr;
  FxError error;
  self->context = fxContextCreate();
  self->module = fxParseModule(self->context, ir, (size_t)length, &error);
  if (self->module.ptr)
    return &self->base;
  Py_DECREF(self);
  return fxPyRaise(&error);
}

static void freeModule(PyObject *object) {
  Module *self = (Module *)object;
  if (self->module.ptr)
    mlirModuleDestroy(self->module);
  mlirContextDestroy(self->context);
  fxPyFree(object);
}

static PyObject *printModule(PyObject *self, PyObject *) {
  FxArena arena = {};
  PyObject *text =
      PyUnicode_FromString(fxPrintOp(&arena, mlirModuleGetOperation(fxPyModuleGet(self))));
  fxArenaFree(&arena);
  return text;
}

static PyObject *runPass(PyObject *self, PyObject *arguments) {
  const char *name;
  FxError error;
  if (!PyArg_ParseTuple(arguments, "s:run", &name))
    return nullptr;
  if (!fxRunPass(fxPyModuleGet(self), name, &(FxPassOptions){}, &error))
    return fxPyRaise(&error);
  Py_RETURN_NONE;
}

static PyType_Spec moduleSpec = {
    .name = "fxmlir._native.Module",
    .basicsize = sizeof(Module),
    .slots =
        (PyType_Slot[]){
            FX_PY_SLOT(Py_tp_new, newModule),
            FX_PY_SLOT(Py_tp_dealloc, freeModule),
            {Py_tp_methods,
             (PyMethodDef[]){
                 {"text", printModule, METH_NOARGS, nullptr},
                 {"run", runPass, METH_VARARGS, nullptr},
                 {},
             }},
            {},
        },
};

static PyObject *listRules(PyObject *, PyObject *) {
  FxRuleDescription rule;
  PyObject *rules = PyList_New(0);
  for (size_t i = 0; rules && fxDescribeRule(i, &rule); i++) {
    PyObject *row = Py_BuildValue("ssz", rule.overloads, rule.parameters, rule.limits);
    if (!row || PyList_Append(rules, row) < 0)
      Py_CLEAR(rules);
    Py_XDECREF(row);
  }
  return rules;
}

static PyObject *refresh(PyObject *, PyObject *) {
  fxRefresh();
  Py_RETURN_NONE;
}

// Each kind is also the exception that eager PyTorch raises for it.
static bool addExceptions(PyObject *module) {
  const struct {
    const char *name;
    PyObject *builtin;
  } kinds[] = {
      [FX_ERROR_FAILED] = {"fxmlir.Error", PyExc_RuntimeError},
      [FX_ERROR_INDEX] = {"fxmlir._native.BadIndexError", PyExc_IndexError},
      [FX_ERROR_ZERO_DIVISION] = {"fxmlir._native.DivisionError", PyExc_ZeroDivisionError},
      [FX_ERROR_MEMORY] = {"fxmlir._native.AllocationError", PyExc_MemoryError},
  };
  for (size_t i = 0; i < FX_COUNT(kinds); i++) {
    PyObject *bases = i == FX_ERROR_FAILED
                          ? PyTuple_Pack(1, kinds[i].builtin)
                          : PyTuple_Pack(2, exceptions[FX_ERROR_FAILED], kinds[i].builtin);
    exceptions[i] = bases ? PyErr_NewException(kinds[i].name, bases, nullptr) : nullptr;
    Py_XDECREF(bases);
    if (PyModule_AddObjectRef(module, strrchr(kinds[i].name, '.') + 1, exceptions[i]) < 0)
      return false;
  }
  return true;
}

// Returns the type, which the module keeps alive.
static PyObject *addType(PyObject *module, PyType_Spec *spec) {
  PyObject *type = PyType_FromSpec(spec);
  bool isAdded = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
  Py_XDECREF(type);
  return isAdded ? type : nullptr;
}

PyMODINIT_FUNC PyInit__native() { // NOLINT(bugprone-reserved-identifier): Python names it.
  static PyMethodDef functions[] = {
      {"rules", listRules, METH_NOARGS, nullptr},
      {"refresh", refresh, METH_NOARGS, nullptr},
      {},
  };
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fxmlir._native", .m_size = -1,
                                   .m_methods = functions};
  PyObject *module = PyModule_Create(&definition);
  if (!module)
    return nullptr;
  moduleType = addType(module, &moduleSpec);
  fxPyDeviceType = moduleType ? addType(module, &fxPyDeviceSpec) : nullptr;
  if (!fxPyDeviceType || !addType(module, &fxPyExecutableSpec) ||
      !addType(module, &fxPyReplaySpec) || !addExceptions(module) ||
      PyModule_AddStringMacro(module, MLIR_PREFIX) < 0 ||
      PyModule_AddFunctions(module, fxPyReaderFunctions) < 0)
    Py_CLEAR(module);
  return module;
}
