// What the compiler hands to the runner: a list of steps over numbered buffers, and the machine
// code of the kernels that they call. Steps and buffers are made of 64-bit words alone, so the
// runner specialises a plan to a shape by replacing the words that stand for symbolic sizes.
#pragma once

#include "fxmlir/target.h"

// A word below this stands for entry `word - INT64_MIN` of the plan's size expressions.
constexpr int64_t cpuFirstLiteral = INT64_MIN / 2;

typedef enum CpuBufferKind : int64_t {
  CPU_BUFFER_INPUT,
  CPU_BUFFER_RESULT,
  CPU_BUFFER_DATA,
  CPU_BUFFER_WORKSPACE,
} CpuBufferKind;

typedef struct CpuBuffer {
  CpuBufferKind kind;
  int64_t place; // The number of an input or result, or an offset into the data or the workspace.
  int64_t bytes, firstStep, lastStep;
} CpuBuffer;

// The loops of a kernel fall into groups. A call runs a range of each group's flattened positions.
typedef enum CpuGroup { CPU_BATCH, CPU_ROWS, CPU_LANES, CPU_GROUPS } CpuGroup;

// A thread's own memory. Kernels address it as buffer `~slot`, from position 0 of each group.
typedef enum CpuScratch { CPU_PACKED, CPU_SUMS, CPU_SCORES, CPU_TOTALS, CPU_SCRATCHES } CpuScratch;

typedef enum CpuParameter {
  CPU_PACKED_PITCH,
  CPU_SUMS_PITCH,
  CPU_KEYS, // How many keys the queries of this call can see.
  CPU_PARAMETERS,
} CpuParameter;

typedef struct CpuRange {
  int64_t begin, end;
} CpuRange;

typedef struct CpuFrame {
  char *const *buffers;
  const int64_t *arguments; // The buffers that this call works on.
  const int64_t *sizes;
  CpuRange ranges[CPU_GROUPS];
  int64_t parameters[CPU_PARAMETERS];
  char *scratch[CPU_SCRATCHES];
  int64_t failure; // Set to an FxErrorKind other than FX_ERROR_FAILED.
} CpuFrame;

typedef void CpuKernel(CpuFrame *frame);

// One register tile of a product. Strides are in bytes.
//   outer: sums[row][lane] (+)= rows[row][k] * lanes[k][lane], with lanes in vectors
//   dot:   sums[lane][row] (+)= rows[row][k] * lanes[lane][k], with k in vectors
typedef struct CpuTile {
  const char *rows, *lanes;
  char *sums;
  int64_t rowCount; // A tile with more rows repeats the last, and writes their sums too.
  int64_t depth, accumulates;
  int64_t rowStride, depthStride, lanePitch, sumPitch;
  // For each period of depth, fetches some lines `prefetchStride` apart and then advances.
  const char *prefetch;
  int64_t prefetchStride, prefetchAdvance;
} CpuTile;

constexpr int64_t cpuPrefetchPeriod = 16;
constexpr int64_t cpuPrefetchLines = 8;

typedef void CpuTileKernel(const CpuTile *tile);

typedef struct CpuCall {
  int64_t kernel, arguments; // A kernel's number, and where its arguments start.
} CpuCall;

constexpr size_t cpuMostBatchAxes = 4;
constexpr int64_t cpuMostUnits = 6;
constexpr int64_t cpuDotRows = 4;
// A multiple of every tile's rows.
constexpr int64_t cpuRowBlock = 24;

// A batch of matrices, read where it lies. Offsets and strides are in bytes.
typedef struct CpuMatrix {
  int64_t buffer, offset, stride, depthStride;
  int64_t batchExtents[cpuMostBatchAxes], batchStrides[cpuMostBatchAxes]; // Innermost first.
} CpuMatrix;

// Tiles of one kind, by their width in units: vectors of lanes, or single lanes in a dot tile.
typedef struct CpuTiles {
  int64_t unit, mostUnits;
  int64_t kernels[cpuMostUnits + 1], rows[cpuMostUnits + 1];
} CpuTiles;

typedef struct CpuProduct {
  CpuMatrix matrix; // The operand with a row for each row of the product.
  int64_t rows, depth;
  CpuTiles tiles;
} CpuProduct;

typedef enum CpuStepKind : int64_t {
  CPU_STEP_MAP,
  CPU_STEP_MATMUL,
  CPU_STEP_ATTENTION,
  CPU_STEP_ARGSORT,
} CpuStepKind;

typedef struct CpuStep {
  CpuStepKind kind;
  int64_t batch; // For a map, the positions that threads can share; for a sort, its rows.
  int64_t lanes; // For a sort, the length of a row.
  CpuCall call;  // The map, or the epilogue that takes finished sums.
  union {
    struct {
      int64_t granule, cycles;
    } map;
    struct {
      CpuProduct product;
      CpuCall pack;
      int64_t elementBytes, isDot;
      int64_t rowGranule; // What the epilogue's ranges of rows start at multiples of.
      int64_t isInPlace;  // Tiles can read their lanes from `laneMatrix`, with no packing.
      CpuMatrix laneMatrix;
      CpuTiles leftovers; // Dot tiles for lanes that would leave a vector nearly empty, or none.
    } matmul;
    struct {
      CpuProduct scores, values;
      CpuCall pack, softmax;
      int64_t elementBytes, isCausal;
    } attention;
    struct {
      int64_t keys, order, isFloat, isDescending;
    } argsort;
  };
} CpuStep;

// The bytes of a plan are this header and then its sections, each padded to 16 bytes.
typedef enum CpuSection {
  CPU_STEPS,
  CPU_BUFFERS,
  CPU_ARGUMENTS,
  CPU_SIZES, // Terminated texts. The launch's own come first.
  CPU_DATA_SECTION,
  CPU_OBJECTS, // Object files, each after its length. Kernel n is the symbol "kn".
  CPU_SECTIONS,
} CpuSection;

typedef struct CpuHeader {
  int64_t kernelCount, launchSizeCount;
  int64_t bytes[CPU_SECTIONS];
} CpuHeader;

static inline int64_t cpuCeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t cpuRoundUp(int64_t a, int64_t b) { return cpuCeilDiv(a, b) * b; }
static inline int64_t cpuMin(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t cpuMax(int64_t a, int64_t b) { return a > b ? a : b; }

// How many of `lanes` dot tiles should take, where a step has them.
static inline int64_t cpuLeftovers(int64_t lanes, int64_t vector) {
  return lanes % vector <= vector * 3 / 8 ? lanes % vector : 0;
}
