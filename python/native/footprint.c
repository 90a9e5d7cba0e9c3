// The layouts here are guesses, of which a wrong one only wastes a fetch.
#include "python/native/footprint.h"

#include "python/native/torch.h"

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
  size_t skipped = (uintptr_t)start % lineBytes;
  for (size_t at = 0; start && at < skipped + bytes; at += lineBytes)
    FX_PUSH(&footprint->arena, footprint->lines,
            (const void *)((const char *)start - skipped + at));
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

// In order, each page is looked up once.
void fxFootprintFinish(FxFootprint *footprint) {
  auto lines = &footprint->lines;
  size_t kept = fxSortAddresses(lines->items, lines->count);
  lines->count = kept < mostLines ? kept : mostLines;
}

void fxFootprintFetch(const FxFootprint *footprint) {
  FX_EACH (line, footprint->lines)
    __builtin_prefetch(*line, 0, 2);
}
