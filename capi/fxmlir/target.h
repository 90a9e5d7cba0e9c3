// The interface between fxmlir and a device. This header stands alone: a target links nothing.
//
// A target library exports `fxGetTarget`, which returns a table of functions. The compiler half
// needs no hardware: it says which ops it accepts and compiles a launch to bytes. The runtime half
// loads those bytes and launches them.
//
// Whatever fxmlir passes in is borrowed until the function returns, unless its comment says
// otherwise. Any function may be called from several threads at once.
#ifndef FXMLIR_TARGET_H
#define FXMLIR_TARGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

// Changes when existing targets must be rebuilt. Within a version, structs only grow at their end.
#define FX_TARGET_VERSION 1

typedef enum FxErrorKind {
  FX_ERROR_FAILED,        // Anything not listed below.
  FX_ERROR_INDEX,         // An index of a gather or scatter is out of range.
  FX_ERROR_ZERO_DIVISION, // An integer was divided by zero.
  FX_ERROR_MEMORY,        // An allocation failed, or its size overflows.
} FxErrorKind;

// Owned by the caller, and filled in by a function that returns false or null.
typedef struct FxError {
  FxErrorKind kind;
  char message[1024];
} FxError;

// A bool takes one byte, which is 0 or 1.
typedef enum FxDtype {
  FX_BOOL,
  FX_U8,
  FX_I8,
  FX_I16,
  FX_I32,
  FX_I64,
  FX_F16,
  FX_BF16,
  FX_F32,
  FX_F64,
} FxDtype;

static inline size_t fxDtypeBytes(FxDtype dtype) {
  static const size_t bytes[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return bytes[dtype];
}

static inline bool fxDtypeIsFloat(FxDtype dtype) { return dtype >= FX_F16; }

// A size, stride or position, in elements. One that is known only at run time is negative, and
// `~extent` is then its place in `FxLaunch.sizes` and `FxLaunchCall.sizes`.
typedef int64_t FxExtent;

static inline int64_t fxExtentValue(FxExtent extent, const int64_t *sizes) {
  return extent >= 0 ? extent : sizes[~extent];
}

typedef enum FxAttributeKind {
  FX_ATTRIBUTE_NONE,
  FX_ATTRIBUTE_BOOL,    // `integer`
  FX_ATTRIBUTE_INTEGER, // `integer`
  FX_ATTRIBUTE_REAL,    // `real`
  FX_ATTRIBUTE_TEXT,    // `text`
  FX_ATTRIBUTE_LIST,    // `count` `integers`
  FX_ATTRIBUTE_EXTENTS, // `count` `integers`, each an FxExtent
  FX_ATTRIBUTE_DATA,    // `count` bytes of `data`: a tensor's elements in row-major order
  FX_ATTRIBUTE_ITEMS,   // `count` `items` without names: a list that is not all integers
} FxAttributeKind;

typedef struct FxAttribute {
  const char *name;
  FxAttributeKind kind;
  size_t count;
  union {
    int64_t integer;
    double real;
    const char *text;
    const int64_t *integers;
    const void *data;
    const struct FxAttribute *items;
  };
} FxAttribute;

// A tensor. It has no layout inside a launch: the target stores it as it likes, or not at all.
typedef struct FxValue {
  size_t id; // Below `FxLaunch.valueCount`.
  FxDtype dtype;
  size_t rank;
  const FxExtent *shape;
  bool isWeight; // A parameter or buffer of the model, or a view of one.
} FxValue;

// A device op, or a call that the target may claim whole. The inputs of a call are its tensor
// arguments. Its other arguments are attributes, named by keyword or else by position ("1").
typedef struct FxOp {
  const char *name;   // "device.add", "aten.mm.default", a chain's name or a module's class.
  const char *source; // "model.py:41", or "".
  size_t inputCount, resultCount, attributeCount, hintCount;
  const FxValue *const *inputs;
  const FxValue *const *results;
  const FxAttribute *attributes;
  const FxAttribute *hints; // The keys of the annotations around the op.
  // For a chain or a preserved module, the calls that it stands for, views included. They read
  // `inputs` and each other's results, and some of their results are `results`.
  size_t stepCount;
  const struct FxOp *const *steps;
} FxOp;

// Finds one of an op's attributes or hints. One that is absent has the kind FX_ATTRIBUTE_NONE.
static inline const FxAttribute *fxFindAttribute(const FxAttribute *attributes, size_t count,
                                                 const char *name) {
  static const FxAttribute absent = {"", FX_ATTRIBUTE_NONE, 0, {0}};
  for (size_t i = 0; i < count; i++)
    if (strcmp(attributes[i].name, name) == 0)
      return &attributes[i];
  return &absent;
}

// An input or result of a launch.
typedef struct FxPort {
  const FxValue *value;
  const FxExtent *strides; // Row-major, unless the target has FX_TARGET_STRIDED.
  ptrdiff_t overwrites;    // For a result, the input whose memory it is given; otherwise -1.
} FxPort;

typedef struct FxLaunch {
  size_t inputCount, opCount, resultCount, valueCount, sizeCount;
  const FxPort *const *inputs;
  const FxOp *const *ops; // Each after the ops that make its inputs.
  const FxPort *const *results;
  // Expressions such as "2*s0 + 1". Each symbol that occurs in one is also an entry by itself.
  const char *const *sizes;
  bool isFrozen; // Weights are not checked for changes, so a prepared one costs nothing to reuse.
  // Returns the launch as stand-alone MLIR text, in the dialect "device" or "linalg", or null.
  const char *(*print)(const struct FxLaunch *launch, const char *dialect, FxError *error);
} FxLaunch;

// Runs `work(data)` once on each of up to `threads` threads, the caller's among them, and returns
// when all have. `flags` is 0. OpenMP's `GOMP_parallel` is such a function.
typedef void FxParallel(void (*work)(void *), void *data, unsigned threads, unsigned flags);

// One execution of a launch. On a device with its own memory, `inputs` and `results` hold what
// `allocate` returned. A prepared input is what `prepare` made.
typedef struct FxLaunchCall {
  void *const *inputs;  // The address of each input's first element. Inputs are only read.
  void *const *results; // Likewise, allocated by the runtime. Only `overwrites` makes two overlap.
  const int64_t *sizes; // The value of each of `FxLaunch.sizes`.
  FxParallel *parallel; // The host's thread pool. May be null if `threads` is 1.
  unsigned threads;
} FxLaunchCall;

typedef struct FxOption {
  const char *name, *value;
} FxOption;

// Takes the bytes of a compiled launch. `write` copies them, and appends when called again.
typedef struct FxWriter {
  void (*write)(struct FxWriter *writer, const void *bytes, size_t count);
} FxWriter;

// Calls to be offered as one op. Each feeds the next and nothing else, directly or through views
// that only reshape. If the first call changes the dtype, as dequantising does, each operand so fed
// joins the chain, through any views.
typedef struct FxChain {
  const char *name;
  const char *const *calls; // Such as "aten.addmm" or "aten.add.Tensor". Ends with null.
} FxChain;

// What decides whether a launch pays. A target that leaves these 0 gets every op that it accepts.
typedef struct FxCosts {
  double launchSeconds;  // For an empty launch.
  double bytesPerSecond; // Between host and device.
  double flopsPerSecond; // On the device.
} FxCosts;

enum {
  // Reads inputs and writes results through any strides. Otherwise the runtime copies.
  FX_TARGET_STRIDED = 1 << 0,
  // Copes with a result that `overwrites` an input. Otherwise the runtime copies afterwards.
  FX_TARGET_IN_PLACE = 1 << 1,
};

typedef struct FxTarget {
  uint32_t version;  // FX_TARGET_VERSION
  size_t structSize; // sizeof(FxTarget)
  const char *name;
  uint32_t flags;

  // Optional. Makes the `state` that the other functions get; it is destroyed after all else.
  bool (*create)(const FxOption *options, size_t optionCount, void **state, FxError *error);
  void (*destroy)(void *state);

  // Returns null to take `op`, or the reason why not, in text that lasts until this thread asks
  // again. Each call is offered whole first, and then as the device ops that it lowers to.
  const char *(*accepts)(void *state, const FxOp *op);
  // Compiles a launch that holds only accepted ops.
  bool (*compile)(void *state, const FxLaunch *launch, FxWriter *writer, FxError *error);

  // Makes an executable of what `compile` wrote. `bytes` is aligned as by `malloc`, and stays
  // valid until `unload`.
  void *(*load)(void *state, const void *bytes, size_t count, FxError *error);
  void (*unload)(void *state, void *executable);
  bool (*launch)(void *state, void *executable, const FxLaunchCall *call, FxError *error);

  // All that follows is optional.

  // Returns `*count` chains, which live as long as `state`. An earlier one is tried first.
  const FxChain *(*chains)(void *state, size_t *count);
  FxCosts (*costs)(void *state);
  // The relative error that conformance allows. A negative number asks for the default.
  double (*tolerance)(void *state, FxDtype dtype);

  // Offers a weight of fixed shape, at `data` in host memory and laid out as its port says. To take
  // it, set `*prepared`: launches get that in place of the input, until the weight changes. To
  // decline, leave it null; that input is then not offered again. Unless the launch `isFrozen`,
  // each call hashes a weight that was taken. `discard` is called before `unload`.
  bool (*prepare)(void *state, void *executable, size_t input, const void *data, void **prepared,
                  FxError *error);
  void (*discard)(void *state, void *prepared);

  // A device with its own memory has all five of these. Its buffers are row-major, whatever its
  // flags say, and `bytes` is never 0. Transfers and launches join one in-order queue. A buffer
  // may be released while queued work uses it, but host memory stays valid until `wait` returns.
  void *(*allocate)(void *state, size_t bytes, FxError *error);
  void (*release)(void *state, void *buffer);
  bool (*upload)(void *state, void *buffer, const void *from, size_t bytes, FxError *error);
  bool (*download)(void *state, void *buffer, void *to, size_t bytes, FxError *error);
  // Returns when all that this thread queued is done, even if some of it failed.
  bool (*wait)(void *state, FxError *error);
} FxTarget;

// The one symbol that a target library exports. The table lives as long as the library.
__attribute__((visibility("default"))) const FxTarget *fxGetTarget(void);

#ifdef __cplusplus
}
#endif

#endif
