// Each function returns a new reference, or null with an exception set. `Py_BuildValue` passes such
// a null on, and releases the other values that it was given with "N".
#include "python/native/reader.h"

#include "dialect/ir.h"

static PyObject *readText(MlirStringRef text) {
  return PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.length, "surrogatepass");
}

// Both take over `item`. They return the container, or release it if anything has failed.
static PyObject *append(PyObject *list, PyObject *item) {
  if (!item || PyList_Append(list, item) < 0)
    Py_CLEAR(list);
  Py_XDECREF(item);
  return list;
}

static PyObject *insert(PyObject *dictionary, MlirIdentifier name, PyObject *item) {
  PyObject *key = item ? readText(mlirIdentifierStr(name)) : nullptr;
  if (!key || PyDict_SetItem(dictionary, key, item) < 0)
    Py_CLEAR(dictionary);
  Py_XDECREF(key);
  Py_XDECREF(item);
  return dictionary;
}

static PyObject *readInteger(MlirAttribute attribute) {
  long long value = fxIntegerOf(attribute, 0);
  if (mlirAttributeIsABool(attribute))
    return PyBool_FromLong(value != 0);
  return Py_BuildValue(mlirTypeIsAIndex(mlirAttributeGetType(attribute)) ? "(L)" : "L", value);
}

static PyObject *readAttribute(FxArena *arena, MlirAttribute attribute) {
  if (mlirAttributeIsAString(attribute))
    return readText(mlirStringAttrGetValue(attribute));
  if (mlirAttributeIsAFlatSymbolRef(attribute))
    return readText(mlirFlatSymbolRefAttrGetValue(attribute));
  if (mlirAttributeIsAInteger(attribute))
    return readInteger(attribute);
  if (mlirAttributeIsAFloat(attribute))
    return PyFloat_FromDouble(mlirFloatAttrGetValueDouble(attribute));
  if (mlirAttributeIsAUnit(attribute))
    return Py_NewRef(Py_None);
  if (mlirAttributeIsAArray(attribute)) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < fxLength(attribute); i++)
      list = append(list, readAttribute(arena, fxElement(attribute, i)));
    return list;
  }
  if (mlirAttributeIsADictionary(attribute)) {
    PyObject *dictionary = PyDict_New();
    for (intptr_t i = 0; dictionary && i < mlirDictionaryAttrGetNumElements(attribute); i++) {
      MlirNamedAttribute entry = mlirDictionaryAttrGetElement(attribute, i);
      dictionary = insert(dictionary, entry.name, readAttribute(arena, entry.attribute));
    }
    return dictionary;
  }
  FxPrinter printer = {.arena = arena};
  mlirAttributePrint(attribute, fxPrinterAppend, &printer);
  return PyBytes_FromStringAndSize(printer.text.items, (Py_ssize_t)printer.text.count);
}

static PyObject *readAttributes(FxArena *arena, MlirOperation op) {
  PyObject *dictionary = PyDict_New();
  for (intptr_t i = 0, count = mlirOperationGetNumAttributes(op); dictionary && i < count; i++) {
    MlirNamedAttribute entry = mlirOperationGetAttribute(op, i);
    dictionary = insert(dictionary, entry.name, readAttribute(arena, entry.attribute));
  }
  return dictionary;
}

// A value is known by its address.
static PyObject *readValues(FxValues values) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && i < values.count; i++)
    list = append(list, PyLong_FromVoidPtr((void *)values.items[i].ptr));
  return list;
}

static PyObject *readTypes(FxArena *arena, FxValues values) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && i < values.count; i++)
    list = append(list, readText(fxString(fxTypeText(arena, mlirValueGetType(values.items[i])))));
  return list;
}

static PyObject *readLabel(MlirLocation location) {
  bool isNamed = mlirLocationIsAName(location);
  return readText(isNamed ? mlirIdentifierStr(mlirLocationNameGetName(location)) : fxString(""));
}

// Leaves out the op's regions.
static PyObject *readOp(FxArena *arena, MlirOperation op) {
  FxValues results = fxResults(arena, op);
  MlirLocation location = mlirOperationGetLocation(op);
  PyObject *attributes = readAttributes(arena, op);
  if (!attributes)
    return nullptr;
  return Py_BuildValue("sNNNNNN", fxOpName(op), readValues(fxOperands(arena, op)),
                       readValues(results), readTypes(arena, results), attributes,
                       readLabel(location), readText(fxString(fxFullSourceLine(arena, location))));
}

static PyObject *readBlock(FxArena *arena, MlirBlock block) {
  PyObject *ops = PyList_New(0);
  FX_EACH_OP (op, block)
    if (ops)
      ops = append(ops, readOp(arena, op));
  if (!ops)
    return nullptr;
  FxValues arguments = fxBlockArguments(arena, block);
  return Py_BuildValue("NNN", readValues(arguments), readTypes(arena, arguments), ops);
}

static PyObject *readGraphs(PyObject *, PyObject *object) {
  MlirModule module = fxPyModuleGet(object);
  if (!module.ptr)
    return nullptr;
  FxArena arena = {};
  PyObject *graphs = PyList_New(0);
  FX_EACH_OP (op, mlirModuleGetBody(module)) {
    if (!graphs || !fxOpIs(op, "fx.graph"))
      continue;
    PyObject *attributes = readAttributes(&arena, op);
    PyObject *block = attributes ? readBlock(&arena, fxOpBody(op)) : nullptr;
    graphs = append(graphs, Py_BuildValue("NN", attributes, block));
  }
  fxArenaFree(&arena);
  return graphs;
}

PyMethodDef fxPyReaderFunctions[] = {
    {"read", readGraphs, METH_O, "Returns the graphs of a module, as lists, tuples and dicts."},
    {},
};
