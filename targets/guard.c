#include "targets/guard.h"

#include "support/arena.h"
#include "support/error.h"

#include <stdlib.h>
#include <string.h>

static constexpr size_t margin = 4096;
// What is read past an input is NaN, and shows if it is copied past a result.
static constexpr char poison = -1;
static constexpr char canary = 0x5a;

// What comes before the target's own bytes: this, and for each result its element size, its rank,
// its shape and its strides.
typedef struct Header {
  alignas(max_align_t) size_t bytes;
  size_t inputCount, resultCount;
} Header;

typedef struct Executable {
  const Header *header;
  void *inner;
} Executable;

// A buffer in the device's own memory, and the host memory through which it is moved whole.
typedef struct Buffer {
  void *inner;
  size_t bytes; // Without the margin after it. 0 for what `prepare` made.
  char staging[];
} Buffer;

static void *allocateZeros(size_t bytes, FxError *error) {
  void *memory = calloc(1, bytes);
  if (!memory)
    fxFail(error, FX_ERROR_MEMORY, "out of memory");
  return memory;
}

static bool isIntact(const char *bytes) {
  return *bytes == canary && !memcmp(bytes, bytes + 1, margin - 1);
}

static const char *accepts(void *state, const FxOp *op) {
  const FxDevice *device = state;
  return device->table.accepts(device->state, op);
}

static double tolerance(void *state, FxDtype dtype) {
  const FxDevice *device = state;
  return device->table.tolerance ? device->table.tolerance(device->state, dtype) : -1;
}

static bool compile(void *state, const FxLaunch *launch, FxWriter *writer, FxError *error) {
  const FxDevice *device = state;
  Header header = {sizeof header, launch->inputCount, launch->resultCount};
  for (size_t i = 0; i < launch->resultCount; i++)
    header.bytes += 2 * (1 + launch->results[i]->value->rank) * sizeof(FxExtent);
  writer->write(writer, &header, sizeof header);
  for (size_t i = 0; i < launch->resultCount; i++) {
    const FxValue *value = launch->results[i]->value;
    FxExtent type[] = {(FxExtent)fxDtypeBytes(value->dtype), (FxExtent)value->rank};
    writer->write(writer, type, sizeof type);
    writer->write(writer, value->shape, value->rank * sizeof(FxExtent));
    writer->write(writer, launch->results[i]->strides, value->rank * sizeof(FxExtent));
  }
  return device->table.compile(device->state, launch, writer, error);
}

static void *load(void *state, const void *bytes, size_t count, FxError *error) {
  const FxDevice *device = state;
  const Header *header = bytes;
  Executable *executable = allocateZeros(sizeof *executable, error);
  if (!executable)
    return nullptr;
  *executable =
      (Executable){header, device->table.load(device->state, (const char *)bytes + header->bytes,
                                              count - header->bytes, error)};
  if (executable->inner)
    return executable;
  free(executable);
  return nullptr;
}

static void unload(void *state, void *executable) {
  const FxDevice *device = state;
  device->table.unload(device->state, ((Executable *)executable)->inner);
  free(executable);
}

// The bytes from the first element of the next result to the end of its last.
static size_t readSpan(const FxExtent **words, const int64_t *sizes) {
  const FxExtent *type = *words, *shape = type + 2, *strides = shape + type[1];
  *words = strides + type[1];
  int64_t span = 1;
  for (int64_t i = 0; i < type[1]; i++) {
    if (!fxExtentValue(shape[i], sizes))
      return 0;
    span += (fxExtentValue(shape[i], sizes) - 1) * fxExtentValue(strides[i], sizes);
  }
  return (size_t)(span * type[0]);
}

static bool launchOnHost(void *state, void *data, const FxLaunchCall *call, FxError *error) {
  const FxDevice *device = state;
  const Executable *executable = data;
  size_t count = executable->header->resultCount;
  FxArena arena = {};
  char **results = FX_NEW(&arena, char *, count);
  size_t *spans = FX_NEW(&arena, size_t, count);
  const FxExtent *words = (const FxExtent *)(executable->header + 1);
  for (size_t i = 0; i < count; i++) {
    spans[i] = readSpan(&words, call->sizes);
    char *padded = FX_NEW(&arena, char, spans[i] + 2 * margin);
    memset(padded, canary, spans[i] + 2 * margin);
    results[i] = memset(padded + margin, poison, spans[i]);
  }
  FxLaunchCall inner = *call;
  inner.results = (void *const *)results;
  bool ok = device->table.launch(device->state, executable->inner, &inner, error);
  for (size_t i = 0; i < count; i++) {
    bool isBefore = !isIntact(results[i] - margin);
    if (isBefore || !isIntact(results[i] + spans[i]))
      ok = fxFail(error, FX_ERROR_FAILED, "it wrote %s of result %zu",
                  isBefore ? "before the start" : "past the end", i);
    if (spans[i])
      memcpy(call->results[i], results[i], spans[i]);
  }
  fxArenaFree(&arena);
  return ok;
}

static bool waitFor(void *state, FxError *error) {
  const FxDevice *device = state;
  return device->table.wait(device->state, error);
}

static bool send(FxDevice *device, Buffer *buffer, char filler, FxError *error) {
  memset(buffer->staging + buffer->bytes, filler, margin);
  return device->table.upload(device->state, buffer->inner, buffer->staging, buffer->bytes + margin,
                              error) &&
         waitFor(device, error);
}

static bool fetch(FxDevice *device, const Buffer *buffer, char *to, FxError *error) {
  return device->table.download(device->state, buffer->inner, to, buffer->bytes + margin, error) &&
         waitFor(device, error);
}

static void release(void *state, void *buffer) {
  const FxDevice *device = state;
  if (((Buffer *)buffer)->inner)
    device->table.release(device->state, ((Buffer *)buffer)->inner);
  free(buffer);
}

static void *allocate(void *state, size_t bytes, FxError *error) {
  FxDevice *device = state;
  Buffer *buffer = allocateZeros(sizeof *buffer + bytes + margin, error);
  if (!buffer)
    return nullptr;
  *buffer = (Buffer){device->table.allocate(device->state, bytes + margin, error), bytes};
  memset(buffer->staging, poison, bytes);
  if (buffer->inner && send(device, buffer, canary, error))
    return buffer;
  release(state, buffer);
  return nullptr;
}

static bool upload(void *state, void *buffer, const void *from, size_t bytes, FxError *error) {
  memcpy(((Buffer *)buffer)->staging, from, bytes);
  return send(state, buffer, poison, error);
}

static bool download(void *, void *buffer, void *to, size_t bytes, FxError *) {
  return memcpy(to, ((Buffer *)buffer)->staging, bytes); // The launch has fetched it.
}

static bool checkBuffers(FxDevice *device, const Header *header, const FxLaunchCall *call,
                         FxArena *arena, FxError *error) {
  for (size_t i = 0; i < header->inputCount; i++) {
    const Buffer *input = call->inputs[i];
    char *now = FX_NEW(arena, char, input->bytes + margin);
    if (input->bytes && !fetch(device, input, now, error))
      return false;
    if (input->bytes && memcmp(now, input->staging, input->bytes + margin) != 0)
      return fxFail(error, FX_ERROR_FAILED, "it wrote to input %zu", i);
  }
  for (size_t i = 0; i < header->resultCount; i++) {
    Buffer *result = call->results[i];
    if (!fetch(device, result, result->staging, error))
      return false;
    if (!isIntact(result->staging + result->bytes))
      return fxFail(error, FX_ERROR_FAILED, "it wrote past the end of result %zu", i);
  }
  return true;
}

static bool launchOnDevice(void *state, void *data, const FxLaunchCall *call, FxError *error) {
  FxDevice *device = state;
  const Executable *executable = data;
  size_t inputCount = executable->header->inputCount;
  size_t count = inputCount + executable->header->resultCount;
  FxArena arena = {};
  void **buffers = FX_NEW(&arena, void *, count);
  for (size_t i = 0; i < count; i++)
    buffers[i] =
        ((Buffer *)(i < inputCount ? call->inputs[i] : call->results[i - inputCount]))->inner;
  FxLaunchCall inner = *call;
  inner.inputs = buffers;
  inner.results = buffers + inputCount;
  FxError later;
  bool ok = device->table.launch(device->state, executable->inner, &inner, error);
  ok = waitFor(device, ok ? error : &later) && ok;
  // A launch that rightly raises must not write out of bounds either.
  if (ok || error->kind == FX_ERROR_INDEX || error->kind == FX_ERROR_ZERO_DIVISION)
    ok = checkBuffers(device, executable->header, call, &arena, error) && ok;
  fxArenaFree(&arena);
  return ok;
}

static bool prepare(void *state, void *executable, size_t input, const void *data, void **prepared,
                    FxError *error) {
  const FxDevice *device = state;
  bool ok = device->table.prepare(device->state, ((Executable *)executable)->inner, input, data,
                                  prepared, error);
  if (!*prepared || !fxDeviceOwnsMemory(device))
    return ok;
  Buffer *buffer = allocateZeros(sizeof *buffer, error);
  if (buffer)
    buffer->inner = *prepared;
  else
    device->table.discard(device->state, *prepared);
  *prepared = buffer;
  return ok && buffer;
}

static void discard(void *state, void *prepared) {
  const FxDevice *device = state;
  bool isWrapped = fxDeviceOwnsMemory(device);
  device->table.discard(device->state, isWrapped ? ((Buffer *)prepared)->inner : prepared);
  if (isWrapped)
    free(prepared);
}

static void destroy(void *state) { fxDeviceRelease(state); }

FxDevice *fxDeviceGuard(FxDevice *device, FxError *error) {
  FxTarget table = {.name = device->table.name,
                    .flags = device->table.flags & FX_TARGET_STRIDED,
                    .destroy = destroy,
                    .accepts = accepts,
                    .compile = compile,
                    .load = load,
                    .unload = unload,
                    .launch = launchOnHost,
                    .tolerance = tolerance,
                    .prepare = device->table.prepare ? prepare : nullptr,
                    .discard = discard};
  if (fxDeviceOwnsMemory(device)) {
    table.launch = launchOnDevice;
    table.allocate = allocate;
    table.release = release;
    table.upload = upload;
    table.download = download;
    table.wait = waitFor;
  }
  FxDevice *guard = fxDeviceStart(&table, nullptr, 0, error);
  if (guard)
    guard->state = fxDeviceRetain(device);
  return guard;
}
