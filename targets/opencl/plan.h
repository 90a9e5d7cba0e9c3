// A compiled launch, as the bytes that pass from `compile` to `load`: an OclHeader, and then each
// section, padded to 8 bytes. Numbers that may depend on shapes are places in OCL_SIZES.
#pragma once

#include <stdint.h>

typedef enum OclSection {
  OCL_STEPS,     // OclStep
  OCL_BUFFERS,   // OclBuffer
  OCL_ARGUMENTS, // int64_t: for each step, places in OCL_BUFFERS and then places in OCL_SIZES.
  OCL_SIZES,     // Terminated expressions. Those of the launch come first.
  OCL_DATA,      // The elements of constants.
  OCL_SOURCE,    // Kernels in OpenCL C, named k0, k1...
  OCL_SECTIONS,
} OclSection;

typedef struct OclHeader {
  int64_t kernelCount, launchSizeCount;
  int64_t bytes[OCL_SECTIONS];
} OclHeader;

typedef enum OclBufferKind : int64_t {
  OCL_INPUT,     // Number `place` of the call's inputs.
  OCL_RESULT,    // Likewise.
  OCL_CONSTANT,  // At `place` in OCL_DATA.
  OCL_TEMPORARY, // Lives from the first step that names it through `lastStep`.
  OCL_FAULT,     // An int, which is 0 until a kernel stores an FxErrorKind there.
} OclBufferKind;

typedef struct OclBuffer {
  OclBufferKind kind;
  int64_t place, bytes, lastStep;
} OclBuffer;

typedef enum OclStepKind : int64_t {
  // The first size is the number of work groups. The other arguments are the kernel's.
  OCL_KERNEL,
  // Likewise for a kernel that merges runs, which is repeated. Its buffers are the keys, the result
  // and a spare; its last size is the length of a row, and the length of the runs follows that.
  OCL_SORT,
  // The buffers are the two operands and the result, and the sizes an OclProduct.
  OCL_PRODUCT_F32,
  OCL_PRODUCT_F64,
} OclStepKind;

typedef struct OclStep {
  OclStepKind kind;
  int64_t kernel, groupSize;
  int64_t firstArgument, bufferCount, sizeCount;
} OclStep;

// Row-major matrices, as BLAS describes them. The result is dense.
typedef struct OclProduct {
  int64_t batch, rows, columns, depth;
  struct {
    int64_t isTransposed, offset, leading, stride;
  } operands[2];
} OclProduct;
