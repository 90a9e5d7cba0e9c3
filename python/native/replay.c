// Checks Dynamo's guards from one flat list of steps. `fxmlir/internals/guards.py` writes the list.
//
// Dynamo's own tree is scattered over the heap, and a model's weights have pushed it out of the
// caches by the next call. A step that fails decides nothing: the tree is then asked.
#include "python/native/replay.h"

#include "python/native/footprint.h"

// In the order of `_Kind` in guards.py. Each reads the value `subject`; the first value is the dict
// of the frame's variables.
typedef enum Kind : uint32_t {
  // These give the next value, whose type must lie at the address `number`.
  CONSTANT,
  ITEM,
  ATTRIBUTE,
  TYPE,
  DICT,
  // These are tests.
  IS,       // It lies at the address `number`.
  SAME,     // It is the value `number`.
  EQUALS,   // It equals `operand`.
  LENGTH,   // Its length is `number`.
  CONTAINS, // It contains `operand` if and only if `number` is 1.
  KEYS,     // The keys of this dict are the strings in `operand`.
  LACKS,    // No key of this dict is in the set `operand`.
  ABSENT,   // It has no attribute `operand`.
  ARGUMENT, // It is an argument of the next of these two.
  DISTINCT, // No two of those arguments are the same object.
  CALL,     // `operand` returns True for those arguments.
} Kind;

typedef struct Step {
  Kind kind;
  uint32_t subject;
  PyObject *operand; // A reference.
  size_t number;
  size_t lineCount; // How much of the footprint is needed by its end.
} Step;

typedef struct Replay {
  PyObject base;
  PyObject *checkRest, *checkAll;
  size_t misses;
  Step *steps;
  size_t stepCount;
  FxFootprint footprint; // Of the first frame that passed.
} Replay;

// One check. Each value and each argument comes from a step, so the steps bound their number.
typedef struct Values {
  PyObject **items, **arguments;
  size_t count, argumentCount;
} Values;

static PyObject *readValue(const Step *step, PyObject *subject) {
  switch (step->kind) {
  case ITEM:
    return PyObject_GetItem(subject, step->operand);
  case ATTRIBUTE:
    return PyObject_GetAttr(subject, step->operand);
  case TYPE:
    return Py_NewRef((PyObject *)Py_TYPE(subject));
  case DICT:
    return PyObject_GenericGetDict(subject, nullptr);
  default:
    return Py_NewRef(step->operand);
  }
}

static bool hasKeys(PyObject *dict, PyObject *keys) {
  Py_ssize_t position = 0, count = 0;
  PyObject *key;
  bool same = PyDict_Size(dict) == PyTuple_Size(keys);
  while (same && PyDict_Next(dict, &position, &key, nullptr))
    same = PyUnicode_CheckExact(key) &&
           PyObject_RichCompareBool(key, PyTuple_GetItem(keys, count++), Py_EQ) == 1;
  return same;
}

static bool lacksKeys(PyObject *dict, PyObject *keys) {
  Py_ssize_t position = 0;
  PyObject *key;
  bool lacks = PyDict_Check(dict);
  while (lacks && PyDict_Next(dict, &position, &key, nullptr))
    lacks = PyUnicode_CheckExact(key) && PySet_Contains(keys, key) == 0;
  return lacks;
}

static bool isTrue(PyObject *result) {
  bool is = result == Py_True;
  Py_XDECREF(result);
  return is;
}

static bool callWithArguments(PyObject *function, Values *values) {
  PyObject *arguments = fxPyTupleOf((void *const *)values->arguments, values->argumentCount);
  bool holds = arguments && isTrue(PyObject_Call(function, arguments, nullptr));
  Py_XDECREF(arguments);
  values->argumentCount = 0;
  return holds;
}

static bool areDistinct(Values *values) {
  size_t count = values->argumentCount;
  values->argumentCount = 0;
  return fxSortAddresses((const void **)values->arguments, count) == count;
}

static bool takeStep(const Step *step, Values *values) {
  PyObject *subject = values->items[step->subject];
  switch (step->kind) {
  case IS:
    return (size_t)subject == step->number;
  case SAME:
    return subject == values->items[step->number];
  case EQUALS:
    return PyObject_RichCompareBool(subject, step->operand, Py_EQ) == 1;
  case LENGTH:
    return PyObject_Size(subject) == (Py_ssize_t)step->number;
  case CONTAINS:
    return PySequence_Contains(subject, step->operand) == (int)step->number;
  case KEYS:
    return hasKeys(subject, step->operand);
  case LACKS:
    return lacksKeys(subject, step->operand);
  case ABSENT:
    return !PyObject_HasAttr(subject, step->operand);
  case DISTINCT:
    return areDistinct(values);
  case ARGUMENT:
    values->arguments[values->argumentCount++] = subject;
    return true;
  case CALL:
    return callWithArguments(step->operand, values);
  default:
    PyObject *value = readValue(step, subject);
    if (value)
      values->items[values->count++] = value;
    return value && (size_t)Py_TYPE(value) == step->number;
  }
}

static void noteFootprint(Replay *self, const Values *values) {
  FxSurvey survey = {&self->footprint};
  PyObject *const *given = values->items;
  for (Step *step = self->steps; step != self->steps + self->stepCount; step++) {
    fxSurveyObject(&survey, step->operand);
    if (step->kind <= DICT)
      fxSurveyObject(&survey, *++given);
    step->lineCount = self->footprint.lines.count;
  }
  fxArenaFree(&survey.scratch);
}

static bool takeSteps(Replay *self, PyObject *frame) {
  PyObject **room = PyMem_New(PyObject *, 2 * self->stepCount + 1);
  if (!room)
    return false;
  room[0] = frame;
  Values values = {room, room + self->stepCount + 1, .count = 1};
  bool holds = true;
  for (size_t i = 0, fetched = 0; holds && i < self->stepCount; i++) {
    fxFootprintFetch(&self->footprint, &fetched, self->steps[i].lineCount);
    holds = takeStep(&self->steps[i], &values);
  }
  if (holds && !self->footprint.lines.count)
    noteFootprint(self, &values);
  while (--values.count)
    Py_DECREF(room[values.count]);
  PyMem_Free((void *)room);
  return holds;
}

static bool readSteps(Replay *self, PyObject *list) {
  size_t count = (size_t)PyList_Size(list), valueCount = 1;
  self->steps = PyMem_Calloc(count, sizeof(Step));
  if (!self->steps)
    return PyErr_NoMemory();
  for (size_t i = 0; i < count; i++) {
    Step *step = &self->steps[i];
    if (!PyArg_ParseTuple(PyList_GetItem(list, (Py_ssize_t)i), "IIOk", &step->kind, &step->subject,
                          &step->operand, &step->number))
      return false;
    Py_INCREF(step->operand);
    self->stepCount++;
    if (step->kind > CALL || step->subject >= valueCount ||
        (step->kind == SAME && step->number >= valueCount))
      return PyErr_Format(PyExc_ValueError, "step %zu is not valid", i);
    valueCount += step->kind <= DICT;
  }
  return true;
}

// Dynamo would swallow an exception. Any but Ctrl-C only means that a check failed.
static void setErrorAside() {
  if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
    PyErr_SetInterrupt();
  PyErr_Clear();
}

static PyObject *check(PyObject *object, PyObject *arguments, PyObject *) {
  Replay *self = (Replay *)object;
  PyObject *frame = PyTuple_GetItem(arguments, 0);
  if (!frame)
    return nullptr;
  if (isTrue(PyObject_Call(self->checkRest, arguments, nullptr)) && takeSteps(self, frame))
    Py_RETURN_TRUE;
  setErrorAside();
  self->misses++;
  return PyObject_Call(self->checkAll, arguments, nullptr);
}

static PyObject *newReplay(PyTypeObject *type, PyObject *arguments, PyObject *) {
  PyObject *steps, *checkRest, *checkAll;
  if (!PyArg_ParseTuple(arguments, "O!OO:Replay", &PyList_Type, &steps, &checkRest, &checkAll))
    return nullptr;
  Replay *self = (Replay *)PyType_GenericAlloc(type, 0);
  if (!self)
    return nullptr;
  self->checkRest = Py_NewRef(checkRest);
  self->checkAll = Py_NewRef(checkAll);
  if (readSteps(self, steps))
    return &self->base;
  Py_DECREF(self);
  return nullptr;
}

static void freeReplay(PyObject *object) {
  Replay *self = (Replay *)object;
  for (size_t i = 0; i < self->stepCount; i++)
    Py_DECREF(self->steps[i].operand);
  PyMem_Free(self->steps);
  fxArenaFree(&self->footprint.arena);
  Py_DECREF(self->checkRest);
  Py_DECREF(self->checkAll);
  fxPyFree(object);
}

static PyObject *getMisses(PyObject *self, void *) {
  return PyLong_FromSize_t(((Replay *)self)->misses);
}

PyType_Spec fxPyReplaySpec = {
    .name = "fxmlir._native.Replay",
    .basicsize = sizeof(Replay),
    .slots =
        (PyType_Slot[]){
            FX_PY_SLOT(Py_tp_new, newReplay),
            FX_PY_SLOT(Py_tp_dealloc, freeReplay),
            FX_PY_SLOT(Py_tp_call, check),
            {Py_tp_getset, (PyGetSetDef[]){{"misses", .get = getMisses}, {}}},
            {},
        },
};
