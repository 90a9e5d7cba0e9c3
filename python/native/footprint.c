// The layouts here are guesses, of which a wrong one only wastes a fetch.
#include "python/native/footprint.h"

#include "python/native/torch.h"

#include <stdlib.h>

static constexpr size_t lineBytes = 64;
// Any more would push the first out of the second-level cache.
static constexpr size_t mostLines = 8192;

typedef struct DictLayout {
  PyObject base;
  size_t count, version;
  const void *keys, *values; // Without `values`, the table of keys has them.
} DictLayout;

typedef struct TensorLayout {
  const void *methods;
  size_t references;
  const void *storage, *autograd;
} TensorLayout;

static void add(FxFootprint *footprint, const void *start, size_t bytes) {
  for (uintptr_t line = (uintptr_t)start & -lineBytes; start && line < (uintptr_t)start + bytes;
       line += lineBytes)
    FX_PUSH(&footprint->arena, footprint->lines, line);
}

void fxFootprintAddObject(FxFootprint *footprint, PyObject *object) {
  constexpr size_t wordsBefore = 4;
  constexpr size_t mostEntries = 32;
  add(footprint, (void **)object - wordsBefore, wordsBefore * sizeof(void *) + sizeof(DictLayout));
  if (!PyDict_Check(object))
    return;
  const DictLayout *dict = (const DictLayout *)object;
  size_t count = (size_t)PyDict_Size(object);
  if (!count || count > mostEntries)
    return;
  add(footprint, dict->keys, lineBytes + count * 2 * sizeof(void *));
  add(footprint, dict->values, count * sizeof(void *));
}

void fxFootprintAddTensor(FxFootprint *footprint, PyObject *tensor) {
  const TensorLayout *inside = fxTorchImplementation(tensor);
  // As far into each as the guards and the runtime read.
  enum { TENSOR_BYTES = 192, STORAGE_BYTES = 96, AUTOGRAD_BYTES = 160 };
  add(footprint, inside, TENSOR_BYTES);
  add(footprint, inside->storage, STORAGE_BYTES);
  add(footprint, inside->autograd, AUTOGRAD_BYTES);
}

static int compare(const void *a, const void *b) {
  uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
  return (first > second) - (first < second);
}

// In order, each page is looked up once.
void fxFootprintFinish(FxFootprint *footprint) {
  auto lines = &footprint->lines;
  qsort(lines->items, lines->count, sizeof *lines->items, compare);
  size_t kept = 0;
  FX_EACH (line, *lines)
    if (!kept || *line != lines->items[kept - 1])
      lines->items[kept++] = *line;
  lines->count = kept < mostLines ? kept : mostLines;
}

void fxFootprintFetch(const FxFootprint *footprint) {
  FX_EACH (line, footprint->lines)
    __builtin_prefetch((const void *)*line, 0, 2); // NOLINT(performance-no-int-to-ptr)
}
