#include "python/native/executable.h"

#include "capi/planner.h"
#include "python/native/device.h"
#include "python/native/torch.h"
#include "support/error.h"

#include <mlir-c/Diagnostics.h>

// A run with no more inputs and results than this lists them on the stack.
enum { FEW_VALUES = 512 };

typedef struct Executable {
  PyObject base;
  FxPlan plan;
  FX_VECTOR(const char *) warnings;
} Executable;

static MlirLogicalResult keepWarning(MlirDiagnostic diagnostic, void *data) {
  Executable *self = data;
  FxPrinter printer = {.arena = &self->plan.arena};
  mlirDiagnosticPrint(diagnostic, fxPrinterAppend, &printer);
  if (mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticWarning && printer.text.items)
    FX_PUSH(printer.arena, self->warnings, printer.text.items);
  return mlirLogicalResultSuccess();
}

static bool compile(Executable *self, MlirModule module, const FxPassOptions *options) {
  FxError error;
  bool ok = fxTorchConnect(&error);
  if (ok) {
    PyThreadState *state = PyEval_SaveThread();
    MlirContext context = mlirModuleGetContext(module);
    auto handler = mlirContextAttachDiagnosticHandler(context, keepWarning, self, nullptr);
    ok = fxPlanCompile(&self->plan, module, options, &fxTorchHost, false, &error);
    mlirContextDetachDiagnosticHandler(context, handler);
    PyEval_RestoreThread(state);
  }
  if (!ok)
    fxPyRaise(&error);
  return !PyErr_Occurred(); // A Python target that raises in `accepts` fails no pass.
}

static PyObject *newExecutable(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  static char *names[] = {"module", "device",  "host", "strict", "freeze",
                          "passes", "plugins", "dump", nullptr};
  PyObject *module, *device, *host, *plugins;
  int strict, freeze;
  FxPassOptions options = {};
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO!OppzOz:Executable", names, &module,
                                   fxPyDeviceType, &device, &host, &strict, &freeze,
                                   &options.passes, &plugins, &options.dump))
    return nullptr;
  options.device = fxPyDeviceGet(device);
  options.strict = strict;
  options.freeze = freeze;
  FxArena arena = {};
  PyObject *self = nullptr;
  if (fxPyModuleGet(module).ptr && fxPyReadTexts(&arena, host, &options.host) &&
      fxPyReadTexts(&arena, plugins, &options.plugins))
    self = PyType_GenericAlloc(type, 0);
  if (self && !compile((Executable *)self, fxPyModuleGet(module), &options))
    Py_CLEAR(self);
  fxArenaFree(&arena);
  return self;
}

static void freeExecutable(PyObject *self) {
  fxPlanDestroy(&((Executable *)self)->plan);
  fxPyFree(self);
}

// `functions` has one function for each of the plan's graphs.
static bool callFunction(void *functions, const FxGraphCall *call, FxError *error) {
  PyObject *function = PyTuple_GetItem(functions, (Py_ssize_t)call->graph);
  PyObject *inputs = function ? fxPyTupleOf(call->inputs, call->inputCount) : nullptr;
  PyObject *results = inputs ? PyObject_Call(function, inputs, nullptr) : nullptr;
  bool ok = results;
  for (size_t i = 0; ok && i < call->resultCount; i++) {
    call->results[i] = Py_XNewRef(PyTuple_GetItem(results, (Py_ssize_t)i));
    ok = call->results[i];
  }
  Py_XDECREF(inputs);
  Py_XDECREF(results);
  return ok || fxPyPending(error);
}

// Takes over the references to the inputs, with which `values` starts.
static PyObject *runPlan(FxPlan *plan, void **values, FxRun *run) {
  run->inputs = values;
  run->results = values + plan->inputCount;
  fxTorchThreads(&run->parallel, &run->threads);
  FxError error;
  if (!fxPlanRun(plan, run, &error))
    return fxPyRaise(&error);
  PyObject *results = fxPyTupleOf(run->results, plan->resultCount);
  for (size_t i = 0; i < plan->resultCount; i++)
    Py_DECREF((PyObject *)run->results[i]);
  return results;
}

// Empties the list of inputs, so that a tensor is freed after its last use.
static PyObject *runWith(FxPlan *plan, PyObject *const *arguments, Py_ssize_t argumentCount,
                         FxEvent *events) {
  if (argumentCount != 2 || !PyList_Check(arguments[1]))
    return PyErr_Format(PyExc_TypeError, "expected the host functions and a list of inputs");
  PyObject *list = arguments[1];
  Py_ssize_t count = PyList_Size(list);
  if ((size_t)count != plan->inputCount)
    return PyErr_Format(PyExc_TypeError, "the program has %zu inputs, but was given %zd",
                        plan->inputCount, count);
  void *few[FEW_VALUES];
  size_t valueCount = plan->inputCount + plan->resultCount;
  void **values = valueCount <= FEW_VALUES ? few : PyMem_New(void *, valueCount);
  if (!values)
    return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++)
    values[i] = Py_NewRef(PyList_GetItem(list, i));
  PyList_SetSlice(list, 0, count, nullptr);
  PyObject *results =
      runPlan(plan, values, &(FxRun){.call = callFunction, .data = arguments[0], .events = events});
  if (values != few)
    PyMem_Free((void *)values);
  return results;
}

static PyObject *run(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
  return runWith(&((Executable *)self)->plan, arguments, count, nullptr);
}

typedef struct Record {
  const FxPlan *plan;
  FxEvent *events;
} Record;

static PyObject *makeEvent(const void *data, size_t index) {
  static const char *const kinds[] = {"launch", "host_call", "constant"};
  const Record *record = data;
  const FxStage *stage = &record->plan->stages.items[index];
  const FxEvent *event = &record->events[index];
  return Py_BuildValue("ssddnnO", kinds[stage->kind], stage->name, event->seconds,
                       event->transferSeconds, (Py_ssize_t)event->crossedBytes,
                       (Py_ssize_t)event->copiedBytes, event->isCached ? Py_True : Py_False);
}

static PyObject *runTimed(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
  FxPlan *plan = &((Executable *)self)->plan;
  Record record = {plan, PyMem_Calloc(plan->stages.count, sizeof(FxEvent))};
  if (!record.events)
    return PyErr_NoMemory();
  PyObject *results = runWith(plan, arguments, count, record.events);
  if (results)
    results = Py_BuildValue("NN", results, fxPyTuple(plan->stages.count, makeEvent, &record));
  PyMem_Free(record.events);
  return results;
}

static PyObject *makeText(const void *texts, size_t index) {
  return PyUnicode_FromString(((const char *const *)texts)[index]);
}

static PyObject *getGraphs(PyObject *self, void *) {
  const FxPlan *plan = &((Executable *)self)->plan;
  return fxPyTuple(plan->graphs.count, makeText, (const void *)plan->graphs.items);
}

static PyObject *getHasHostCalls(PyObject *self, void *) {
  FX_EACH (stage, ((Executable *)self)->plan.stages)
    if (stage->kind == FX_STAGE_HOST_CALL)
      Py_RETURN_TRUE;
  Py_RETURN_FALSE;
}

static PyObject *getAttributes(PyObject *self, void *) {
  const FxPlan *plan = &((Executable *)self)->plan;
  return fxPyTuple(plan->attributes.count, makeText, (const void *)plan->attributes.items);
}

static PyObject *getWarnings(PyObject *self, void *) {
  const Executable *executable = (Executable *)self;
  return fxPyTuple(executable->warnings.count, makeText, (const void *)executable->warnings.items);
}

PyType_Spec fxPyExecutableSpec = {
    .name = "fxmlir._native.Executable",
    .basicsize = sizeof(Executable),
    .slots =
        (PyType_Slot[]){
            FX_PY_SLOT(Py_tp_new, newExecutable),
            FX_PY_SLOT(Py_tp_dealloc, freeExecutable),
            {Py_tp_methods,
             (PyMethodDef[]){
                 {"run", (PyCFunction)(void (*)())run, METH_FASTCALL, nullptr},
                 {"run_timed", (PyCFunction)(void (*)())runTimed, METH_FASTCALL, nullptr},
                 {},
             }},
            {Py_tp_getset,
             (PyGetSetDef[]){
                 {"graphs", .get = getGraphs},
                 {"has_host_calls", .get = getHasHostCalls},
                 {"warnings", .get = getWarnings},
                 {"attributes", .get = getAttributes},
                 {},
             }},
            {},
        },
};
