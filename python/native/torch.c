// Reaches tensors through PyTorch's stable C ABI, which is looked up at run time: nothing links
// against libtorch, and one build serves every release that has these functions and passes the
// check in `checkTensorObjects`.
#include "python/native/torch.h"

#include "dialect/limits.h"
#include "runtime/layout.h"
#include "support/error.h"
#include "support/pages.h"

#include <dlfcn.h>
#include <string.h>

typedef struct OpaqueTensor *Handle;

// Each function returns 0 on success.
static struct {
  int32_t (*wrap)(Handle, PyObject *type, PyObject **);
  int32_t (*drop)(Handle);
  int32_t (*rank)(Handle, int64_t *);
  int32_t (*shape)(Handle, const int64_t **);
  int32_t (*strides)(Handle, const int64_t **);
  int32_t (*dtype)(Handle, int32_t *);
  int32_t (*device)(Handle, int32_t *);
  int32_t (*layout)(Handle, int32_t *);
  int32_t (*data)(Handle, void **);
  int32_t (*mutableData)(Handle, void **);
  int32_t (*empty)(int64_t rank, const int64_t *shape, const int64_t *strides, int32_t dtype,
                   int32_t device, int32_t deviceIndex, Handle *);
  int32_t (*threads)(uint32_t *);
  const char *(*lastError)();
  FxParallel *parallel;
  int32_t dtypes[FX_FOREIGN], cpu, strided;
  PyTypeObject *tensorType;
  bool isConnected;
} torch;

static bool findSymbol(void *library, const char *name, void *function, FxError *error) {
  void *symbol = dlsym(library, name);
  memcpy(function, (const void *)&symbol, sizeof symbol);
  return symbol || fxFail(error, FX_ERROR_FAILED,
                          "this PyTorch lacks %s; fxmlir needs PyTorch 2.15 or later", name);
}

static bool findFunctions(void *library, FxError *error) {
  const struct {
    const char *name;
    void *function;
  } rows[] = {
      {"torch_tensor_to_pyobject", (void *)&torch.wrap},
      {"aoti_torch_delete_tensor_object", (void *)&torch.drop},
      {"aoti_torch_get_dim", (void *)&torch.rank},
      {"aoti_torch_get_sizes", (void *)&torch.shape},
      {"aoti_torch_get_strides", (void *)&torch.strides},
      {"aoti_torch_get_dtype", (void *)&torch.dtype},
      {"aoti_torch_get_device_type", (void *)&torch.device},
      {"aoti_torch_get_layout", (void *)&torch.layout},
      {"torch_get_const_data_ptr", (void *)&torch.data},
      {"torch_get_mutable_data_ptr", (void *)&torch.mutableData},
      {"aoti_torch_empty_strided", (void *)&torch.empty},
      {"torch_get_num_threads", (void *)&torch.threads},
      {"torch_exception_get_what_without_backtrace", (void *)&torch.lastError},
  };
  for (size_t i = 0; i < FX_COUNT(rows); i++)
    if (!findSymbol(library, rows[i].name, rows[i].function, error))
      return false;
  FxError ignored; // A build without OpenMP runs launches on one thread.
  findSymbol(library, "GOMP_parallel", (void *)&torch.parallel, &ignored);
  return true;
}

static bool findCodes(void *library, FxError *error) {
  const struct {
    const char *name;
    int32_t *code;
  } rows[] = {
      {"aoti_torch_dtype_bool", &torch.dtypes[FX_BOOL]},
      {"aoti_torch_dtype_uint8", &torch.dtypes[FX_U8]},
      {"aoti_torch_dtype_int8", &torch.dtypes[FX_I8]},
      {"aoti_torch_dtype_int16", &torch.dtypes[FX_I16]},
      {"aoti_torch_dtype_int32", &torch.dtypes[FX_I32]},
      {"aoti_torch_dtype_int64", &torch.dtypes[FX_I64]},
      {"aoti_torch_dtype_float16", &torch.dtypes[FX_F16]},
      {"aoti_torch_dtype_bfloat16", &torch.dtypes[FX_BF16]},
      {"aoti_torch_dtype_float32", &torch.dtypes[FX_F32]},
      {"aoti_torch_dtype_float64", &torch.dtypes[FX_F64]},
      {"aoti_torch_device_type_cpu", &torch.cpu},
      {"aoti_torch_layout_strided", &torch.strided},
  };
  for (size_t i = 0; i < FX_COUNT(rows); i++) {
    int32_t (*read)();
    if (!findSymbol(library, rows[i].name, (void *)&read, error))
      return false;
    *rows[i].code = read();
  }
  return true;
}

// A handle points to a tensor, and the Python object holds one first. PyTorch's function for this
// makes a copy on the heap, which takes longer than all else that an input needs.
static Handle handleOf(PyObject *tensor) { return (Handle)(tensor + 1); }

const void *fxTorchImplementation(PyObject *object) {
  bool isTensor = torch.isConnected && PyObject_TypeCheck(object, torch.tensorType);
  return isTensor ? *(const void **)handleOf(object) : nullptr;
}

static bool checkTensorObjects(FxError *error) {
  Handle handle = nullptr;
  PyObject *object = nullptr;
  bool ok =
      !torch.empty(0, &(int64_t){}, &(int64_t){}, torch.dtypes[FX_F32], torch.cpu, -1, &handle) &&
      !torch.wrap(handle, nullptr, &object) && *(void **)handleOf(object) == *(void **)handle;
  if (ok)
    torch.tensorType = (PyTypeObject *)Py_NewRef((PyObject *)Py_TYPE(object));
  Py_XDECREF(object);
  if (handle)
    torch.drop(handle);
  return ok || fxFail(error, FX_ERROR_FAILED, "fxmlir cannot read the tensors of this PyTorch");
}

bool fxTorchConnect(FxError *error) {
  if (torch.isConnected)
    return true;
  void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!library)
    return fxFail(error, FX_ERROR_FAILED, "libtorch_cpu.so is not loaded; import torch first");
  torch.isConnected =
      findFunctions(library, error) && findCodes(library, error) && checkTensorObjects(error);
  dlclose(library);
  return torch.isConnected;
}

void fxTorchThreads(FxParallel **parallel, unsigned *threads) {
  *parallel = torch.parallel;
  if (!torch.parallel || torch.threads(threads))
    *threads = 1;
}

static void *allocate(FxTensor *tensor, FxError *error) {
  Handle handle = nullptr;
  PyObject *object = nullptr;
  if (torch.empty((int64_t)tensor->rank, tensor->shape, tensor->strides,
                  torch.dtypes[tensor->dtype], torch.cpu, -1, &handle) ||
      torch.mutableData(handle, &tensor->data) || torch.wrap(handle, nullptr, &object))
    fxFail(error, FX_ERROR_MEMORY, "cannot allocate a tensor: %s", torch.lastError());
  else
    fxPreferHugePages(tensor->data, fxTensorBytes(tensor));
  if (handle)
    torch.drop(handle);
  return object;
}

static bool readHandle(Handle handle, bool willWrite, FxTensor *tensor) {
  int64_t rank;
  int32_t dtype, device, layout;
  *tensor = (FxTensor){.dtype = FX_FOREIGN};
  if (torch.rank(handle, &rank) || torch.shape(handle, &tensor->shape) ||
      torch.dtype(handle, &dtype) || torch.device(handle, &device) || torch.layout(handle, &layout))
    return false;
  tensor->rank = (size_t)rank;
  if (layout != torch.strided)
    return true;
  if (torch.strides(handle, &tensor->strides))
    return false;
  if (device != torch.cpu)
    return true;
  if ((willWrite ? torch.mutableData : torch.data)(handle, &tensor->data))
    return false;
  tensor->dtype = FX_BOOL;
  while (tensor->dtype != FX_FOREIGN && torch.dtypes[tensor->dtype] != dtype)
    tensor->dtype++;
  return true;
}

// A tensor with elements but no memory is one of autograd's zeros, or has had its storage freed.
static void describeWithoutMemory(PyObject *object, bool willWrite, FxTensor *tensor) {
  static int64_t zeros[fxMaxRank];
  PyObject *answer = PyObject_CallMethod(object, "_is_zerotensor", nullptr);
  if (answer == Py_True && !willWrite && tensor->rank <= FX_COUNT(zeros))
    tensor->strides = tensor->data = zeros;
  else
    tensor->dtype = FX_FOREIGN;
  Py_XDECREF(answer);
  PyErr_Clear();
}

static bool describe(void *object, bool willWrite, FxTensor *tensor, FxError *error) {
  if (!PyObject_TypeCheck(object, torch.tensorType))
    return fxFail(error, FX_ERROR_FAILED, "expected a tensor");
  if (!readHandle(handleOf(object), willWrite, tensor))
    return fxFail(error, FX_ERROR_FAILED, "cannot read a tensor: %s", torch.lastError());
  if (tensor->dtype != FX_FOREIGN && !tensor->data && fxTensorBytes(tensor))
    describeWithoutMemory(object, willWrite, tensor);
  return true;
}

static bool readSize(void *object, int64_t *size, FxError *error) {
  *size = PyLong_AsLongLong(object);
  return *size != -1 || !PyErr_Occurred() ||
         fxFail(error, FX_ERROR_FAILED, "expected an integer of 64 bits");
}

static void retain(void *object) { Py_INCREF((PyObject *)object); }
static void release(void *object) { Py_DECREF((PyObject *)object); }

// A storage's Python object lives as long as the storage, whichever views of it come and go.
static void *watch(void *object, FxError *error) {
  PyObject *storage = PyObject_CallMethod(object, "untyped_storage", nullptr);
  PyObject *reference = storage ? PyWeakref_NewRef(storage, nullptr) : nullptr;
  Py_XDECREF(storage);
  if (!reference)
    fxPyPending(error);
  return reference;
}

static bool isAlive(void *reference) {
  PyObject *storage = PyObject_CallNoArgs(reference);
  Py_XDECREF(storage);
  return storage && storage != Py_None;
}

static void *leavePython() { return PyEval_SaveThread(); }
static void enterPython(void *state) { PyEval_RestoreThread(state); }
static bool isInterrupted(FxError *error) { return PyErr_CheckSignals() && !fxPyPending(error); }

const FxHost fxTorchHost = {allocate, describe, readSize,    retain,      release,      watch,
                            isAlive,  release,  leavePython, enterPython, isInterrupted};
