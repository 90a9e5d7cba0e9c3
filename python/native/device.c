#include "python/native/device.h"

#include "python/native/target.h"
#include "targets/guard.h"

PyObject *fxPyDeviceType;

typedef struct Device {
  PyObject base;
  FxDevice *device;
} Device;

FxDevice *fxPyDeviceGet(PyObject *object) { return ((Device *)object)->device; }

// Takes `device`, which is null after an exception.
static PyObject *wrap(FxDevice *device) {
  PyObject *self = device ? PyType_GenericAlloc((PyTypeObject *)fxPyDeviceType, 0) : nullptr;
  if (self)
    ((Device *)self)->device = device;
  else
    fxDeviceRelease(device);
  return self;
}

static PyObject *openLibrary(PyObject *, PyObject *arguments) {
  const char *name;
  PyObject *pairs;
  if (!PyArg_ParseTuple(arguments, "sO!:open", &name, &PyTuple_Type, &pairs))
    return nullptr;
  FxArena arena = {};
  size_t count = (size_t)PyTuple_Size(pairs);
  FxOption *options = FX_NEW(&arena, FxOption, count);
  bool ok = true;
  for (size_t i = 0; ok && i < count; i++)
    ok = PyArg_Parse(PyTuple_GetItem(pairs, (Py_ssize_t)i), "(ss)", &options[i].name,
                     &options[i].value);
  FxError error;
  FxDevice *device = ok ? fxDeviceOpen(name, options, count, &error) : nullptr;
  fxArenaFree(&arena);
  return ok && !device ? fxPyRaise(&error) : wrap(device);
}

static PyObject *adapt(PyObject *, PyObject *arguments) { return wrap(fxPyTargetStart(arguments)); }

static PyObject *guard(PyObject *self, PyObject *) {
  FxError error;
  FxDevice *device = fxDeviceGuard(fxPyDeviceGet(self), &error);
  return device ? wrap(device) : fxPyRaise(&error);
}

static void freeDevice(PyObject *self) {
  fxDeviceRelease(fxPyDeviceGet(self));
  fxPyFree(self);
}

static PyObject *getName(PyObject *self, void *) {
  return PyUnicode_FromString(fxPyDeviceGet(self)->table.name);
}

static PyObject *askTolerance(PyObject *self, PyObject *arguments) {
  const FxDevice *device = fxPyDeviceGet(self);
  int dtype;
  if (!PyArg_ParseTuple(arguments, "i:tolerance", &dtype))
    return nullptr;
  bool isStated = device->table.tolerance && dtype >= FX_BOOL && dtype <= FX_F64;
  return PyFloat_FromDouble(isStated ? device->table.tolerance(device->state, (FxDtype)dtype) : -1);
}

PyType_Spec fxPyDeviceSpec = {
    .name = "fxmlir._native.Device",
    .basicsize = sizeof(Device),
    .flags = Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots =
        (PyType_Slot[]){
            FX_PY_SLOT(Py_tp_dealloc, freeDevice),
            {Py_tp_methods,
             (PyMethodDef[]){
                 {"open", openLibrary, METH_VARARGS | METH_STATIC, nullptr},
                 {"adapt", adapt, METH_VARARGS | METH_STATIC, nullptr},
                 {"guarded", guard, METH_NOARGS, nullptr},
                 {"tolerance", askTolerance, METH_VARARGS, nullptr},
                 {},
             }},
            {Py_tp_getset, (PyGetSetDef[]){{"name", .get = getName}, {}}},
            {},
        },
};
