// The layouts here are guesses, of which a wrong one only wastes a fetch.
#include "python/native/footprint.h"

#include "python/native/torch.h"

static constexpr size_t lineBytes = 64;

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

static void add(FxSurvey *survey, const void *start, size_t bytes) {
  size_t skipped = (uintptr_t)start % lineBytes;
  for (size_t at = 0; start && at < skipped + bytes; at += lineBytes) {
    const char *line = (const char *)start - skipped + at;
    void **isListed = fxMapSlot(&survey->scratch, &survey->listed, line);
    if (!*isListed)
      FX_PUSH(&survey->footprint->arena, survey->footprint->lines, (const void *)line);
    *isListed = survey;
  }
}

static void addEntries(FxSurvey *survey, PyObject *object) {
  constexpr size_t mostEntries = 32;
  const DictLayout *dict = (const DictLayout *)object;
  size_t count = (size_t)PyDict_Size(object);
  add(survey, dict, sizeof *dict);
  if (!count || count > mostEntries)
    return;
  add(survey, dict->keys, lineBytes + count * 2 * sizeof(void *));
  add(survey, dict->values, count * sizeof(void *));
}

static void addTensor(FxSurvey *survey, const TensorLayout *inside) {
  // As far into each as the guards and the runtime read.
  enum { TENSOR_BYTES = 192, STORAGE_BYTES = 96, AUTOGRAD_BYTES = 160 };
  add(survey, inside, TENSOR_BYTES);
  add(survey, inside->storage, STORAGE_BYTES);
  add(survey, inside->autograd, AUTOGRAD_BYTES);
}

void fxSurveyObject(FxSurvey *survey, PyObject *object) {
  constexpr size_t wordsBefore = 4;
  if (PyDict_Check(object)) {
    addEntries(survey, object);
    return;
  }
  add(survey, (void **)object - wordsBefore, wordsBefore * sizeof(void *) + sizeof(DictLayout));
  const TensorLayout *inside = fxTorchImplementation(object);
  if (inside)
    addTensor(survey, inside);
}
