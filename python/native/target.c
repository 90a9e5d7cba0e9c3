// A target whose functions are in Python. Ops and launches reach them as nested tuples.
#include "python/native/target.h"

#include "runtime/plan.h"
#include "support/error.h"

typedef struct Target {
  PyObject *arguments; // Keeps the rest alive.
  PyObject *accepts, *compile;
  FxArena arena;
  FxChain *chains;
  size_t chainCount;
  FxCosts costs;
} Target;

// An array, with the expressions that its extents stand for. Those are null in `accepts`.
typedef struct Items {
  const void *items;
  const char *const *sizes;
} Items;

static PyObject *makeInteger(const void *integers, size_t index) {
  return PyLong_FromLongLong(((const int64_t *)integers)[index]);
}

static PyObject *makeExtent(const void *data, size_t index) {
  const Items *extents = data;
  FxExtent extent = ((const FxExtent *)extents->items)[index];
  if (extent >= 0)
    return PyLong_FromLongLong(extent);
  return PyUnicode_FromString(extents->sizes ? extents->sizes[~extent] : "?");
}

static PyObject *convertValue(const FxValue *value, const char *const *sizes) {
  return Py_BuildValue("niNO", (Py_ssize_t)value->id, value->dtype,
                       fxPyTuple(value->rank, makeExtent, &(Items){value->shape, sizes}),
                       value->isWeight ? Py_True : Py_False);
}

static PyObject *makeValue(const void *data, size_t index) {
  const Items *values = data;
  return convertValue(((const FxValue *const *)values->items)[index], values->sizes);
}

static PyObject *makePort(const void *data, size_t index) {
  const Items *ports = data;
  return convertValue(((const FxPort *const *)ports->items)[index]->value, ports->sizes);
}

static PyObject *convertAttribute(const FxAttribute *attribute, const char *const *sizes);

static PyObject *makeItem(const void *data, size_t index) {
  const Items *items = data;
  return convertAttribute((const FxAttribute *)items->items + index, items->sizes);
}

static PyObject *convertAttribute(const FxAttribute *attribute, const char *const *sizes) {
  switch (attribute->kind) {
  case FX_ATTRIBUTE_BOOL:
    return PyBool_FromLong(attribute->integer);
  case FX_ATTRIBUTE_INTEGER:
    return PyLong_FromLongLong(attribute->integer);
  case FX_ATTRIBUTE_REAL:
    return PyFloat_FromDouble(attribute->real);
  case FX_ATTRIBUTE_TEXT:
    return PyUnicode_FromString(attribute->text);
  case FX_ATTRIBUTE_LIST:
    return fxPyTuple(attribute->count, makeInteger, attribute->integers);
  case FX_ATTRIBUTE_EXTENTS:
    return fxPyTuple(attribute->count, makeExtent, &(Items){attribute->integers, sizes});
  case FX_ATTRIBUTE_DATA:
    return PyBytes_FromStringAndSize(attribute->data, (Py_ssize_t)attribute->count);
  case FX_ATTRIBUTE_ITEMS:
    return fxPyTuple(attribute->count, makeItem, &(Items){attribute->items, sizes});
  case FX_ATTRIBUTE_NONE:
    break;
  }
  Py_RETURN_NONE;
}

static PyObject *makeAttribute(const void *data, size_t index) {
  const Items *attributes = data;
  const FxAttribute *attribute = (const FxAttribute *)attributes->items + index;
  return Py_BuildValue("sN", attribute->name, convertAttribute(attribute, attributes->sizes));
}

static PyObject *makeOp(const void *data, size_t index) {
  const char *const *sizes = ((const Items *)data)->sizes;
  const FxOp *op = ((const FxOp *const *)((const Items *)data)->items)[index];
  return Py_BuildValue(
      "ssNNNNN", op->name, op->source,
      fxPyTuple(op->inputCount, makeValue, &(Items){(const void *)op->inputs, sizes}),
      fxPyTuple(op->resultCount, makeValue, &(Items){(const void *)op->results, sizes}),
      fxPyTuple(op->attributeCount, makeAttribute, &(Items){op->attributes, sizes}),
      fxPyTuple(op->hintCount, makeAttribute, &(Items){op->hints, sizes}),
      fxPyTuple(op->stepCount, makeOp, &(Items){(const void *)op->steps, sizes}));
}

// Puts the pending exception into words, and leaves it pending as the cause of the error.
static bool describeException(FxError *error) {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  PyObject *text = PyObject_Repr(exception);
  const char *words = text ? PyUnicode_AsUTF8AndSize(text, nullptr) : nullptr;
  FxErrorKind kind = FX_ERROR_FAILED;
  if (PyErr_GivenExceptionMatches(type, PyExc_IndexError))
    kind = FX_ERROR_INDEX;
  else if (PyErr_GivenExceptionMatches(type, PyExc_ZeroDivisionError))
    kind = FX_ERROR_ZERO_DIVISION;
  fxFail(error, kind, "%s", words ? words : "it raised an exception");
  Py_XDECREF(text);
  PyErr_Restore(type, exception, traceback);
  return false;
}

// An exception stays pending until the passes are done, and refuses every op until then.
static const char *accepts(void *state, const FxOp *op) {
  static thread_local FxError refusal;
  PyGILState_STATE held = PyGILState_Ensure();
  PyObject *answer = PyErr_Occurred()
                         ? nullptr
                         : PyObject_CallFunction(((Target *)state)->accepts, "(N)",
                                                 makeOp(&(Items){(const void *)&op, nullptr}, 0));
  bool isAccepted = answer == Py_None;
  const char *reason = answer && !isAccepted ? PyUnicode_AsUTF8AndSize(answer, nullptr) : nullptr;
  fxFail(&refusal, FX_ERROR_FAILED, "%s", reason ? reason : "its 'accepts' raised an exception");
  Py_XDECREF(answer);
  PyGILState_Release(held);
  return isAccepted ? nullptr : refusal.message;
}

// The bytes are a reference to the function that runs the launch, which `load` takes over.
typedef struct Compiled {
  PyObject *function;
  size_t tensorCount;
} Compiled;

static bool compile(void *state, const FxLaunch *launch, FxWriter *writer, FxError *error) {
  const char *text = launch->print(launch, "device", error);
  if (!text)
    return false;
  PyGILState_STATE held = PyGILState_Ensure();
  Compiled compiled = {nullptr, launch->inputCount + launch->resultCount};
  const char *const *sizes = launch->sizes;
  if (!PyErr_Occurred())
    compiled.function = PyObject_CallFunction(
        ((Target *)state)->compile, "NNNs",
        fxPyTuple(launch->inputCount, makePort, &(Items){(const void *)launch->inputs, sizes}),
        fxPyTuple(launch->opCount, makeOp, &(Items){(const void *)launch->ops, sizes}),
        fxPyTuple(launch->resultCount, makePort, &(Items){(const void *)launch->results, sizes}),
        text);
  bool ok = compiled.function || describeException(error);
  PyGILState_Release(held);
  writer->write(writer, &compiled, sizeof compiled);
  return ok;
}

static void *load(void *, const void *bytes, size_t, FxError *) { return (void *)bytes; }
static void unload(void *, void *executable) { Py_DECREF(((Compiled *)executable)->function); }

static bool launch(void *, void *executable, const FxLaunchCall *call, FxError *error) {
  const Compiled *compiled = executable;
  PyGILState_STATE held = PyGILState_Ensure();
  PyObject *tensors =
      fxPyTupleOf(((const FxHostedLaunchCall *)call)->objects, compiled->tensorCount);
  PyObject *result = tensors ? PyObject_Call(compiled->function, tensors, nullptr) : nullptr;
  bool ok = result || describeException(error);
  Py_XDECREF(result);
  Py_XDECREF(tensors);
  PyGILState_Release(held);
  return ok;
}

static const FxChain *listChains(void *state, size_t *count) {
  *count = ((Target *)state)->chainCount;
  return ((Target *)state)->chains;
}

static FxCosts stateCosts(void *state) { return ((Target *)state)->costs; }

static void destroy(void *state) {
  Target *target = state;
  Py_DECREF(target->arguments);
  FxArena arena = target->arena; // The target lives in it.
  fxArenaFree(&arena);
}

static bool readChains(Target *target, PyObject *chains) {
  target->chainCount = (size_t)PyTuple_Size(chains);
  target->chains = FX_NEW(&target->arena, FxChain, target->chainCount);
  for (size_t i = 0; i < target->chainCount; i++) {
    PyObject *calls;
    FxTextList names;
    if (!PyArg_Parse(PyTuple_GetItem(chains, (Py_ssize_t)i), "(sO)", &target->chains[i].name,
                     &calls) ||
        !fxPyReadTexts(&target->arena, calls, &names))
      return false;
    target->chains[i].calls = names.items;
  }
  return true;
}

FxDevice *fxPyTargetStart(PyObject *arguments) {
  FxTarget table = {
      .flags = FX_TARGET_STRIDED,
      .destroy = destroy,
      .accepts = accepts,
      .compile = compile,
      .load = load,
      .unload = unload,
      .launch = launch,
      .chains = listChains,
      .costs = stateCosts,
  };
  FxArena arena = {};
  Target *target = FX_NEW(&arena, Target, 1);
  *target = (Target){Py_NewRef(arguments), .arena = arena};
  PyObject *chains;
  FxCosts *costs = &target->costs;
  FxError error = {};
  FxDevice *device = nullptr;
  if (PyArg_ParseTuple(arguments, "sOOO!(ddd):adapt", &table.name, &target->accepts,
                       &target->compile, &PyTuple_Type, &chains, &costs->launchSeconds,
                       &costs->bytesPerSecond, &costs->flopsPerSecond) &&
      readChains(target, chains))
    device = fxDeviceStart(&table, nullptr, 0, &error);
  if (device) {
    device->state = target;
    return device;
  }
  destroy(target);
  fxPyRaise(&error);
  return nullptr;
}
