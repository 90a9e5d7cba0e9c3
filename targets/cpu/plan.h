// What the compiler hands to the runner: a list of steps over numbered buffers, and the machine
// code of the kernels that they call. Steps and buffers are made of 64-bit words alone, so the
// runner specialises a plan to a shape by replacing the words that stand for symbolic sizes.
#pragma once

#include "fxmlir/target.h"
#include "targets/array/group.h"

// A word below this stands for entry `word - INT64_MIN` of the plan's size expressions.
constexpr int64_t cpuFirstLiteral = INT64_MIN / 2;

constexpr int64_t cpuCacheLine = 64;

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

// A thread's own memory. Kernels address it as buffer `~slot`, from position 0 of each group.
typedef enum CpuScratch {
  CPU_PACKED,
  CPU_SUMS,
  CPU_SCORES,
  CPU_TOTALS,
  CPU_TURNED,
  CPU_SCRATCHES,
} CpuScratch;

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
  CpuRange ranges[ARRAY_GROUPS];
  int64_t parameters[CPU_PARAMETERS];
  char *scratch[CPU_SCRATCHES];
  const char *zeros; // `cpuZeroBytes` of them, which a load reads where its guard is false.
  int64_t failure;   // Set to `cpuRetry`, or to an FxErrorKind other than FX_ERROR_FAILED.
} CpuFrame;

constexpr int64_t cpuZeroBytes = 1 << 16;
// A step that fails with this has its work done again by the steps that back it up.
constexpr int64_t cpuRetry = -1;

typedef void CpuKernel(CpuFrame *frame);

typedef enum CpuTileKind : int64_t {
  CPU_OUTER, // sums[row][lane] (+)= rows[row][k] * lanes[k][lane], with lanes in vectors
  CPU_DOT,   // sums[lane][row] (+)= rows[row][k] * lanes[lane][k], with k in vectors
} CpuTileKind;

// What tiles can do to bring in their lanes.
typedef enum CpuSupply : int64_t {
  CPU_GIVEN,
  CPU_CARRIED,  // They pack a later panel as they go.
  CPU_STREAMED, // They read the operand in place, and fetch the next block of depth.
} CpuSupply;

// With more rows than this, packing a panel pays even where tiles could read it in place.
constexpr int64_t cpuMostRowsInPlace = 12;

// One register tile of a product. Strides and offsets are in bytes.
typedef struct CpuTile {
  const char *rows, *lanes;
  char *sums;
  int64_t rowCount; // A low tile with more rows repeats the last, and writes their sums too.
  int64_t depth, accumulates;
  int64_t rowStride, depthStride, lanePitch, sumPitch;
  const int64_t *rowOffsets, *depthOffsets; // For windows, in place of the strides of `rows`.
  // For each period of depth, fetches some lines `prefetchStride` apart and then advances. A dot
  // tile fetches what lies `prefetchStride` past the elements of `rows` that it reads.
  const char *prefetch;
  int64_t prefetchLines, prefetchStride, prefetchAdvance;
  // A tile that carries also packs rows of a later panel that is as wide as its own: its bytes
  // from `carried` to `carryEnd`, `carryRate` in each period. It fetches `carryAhead` past them.
  const char *carryFrom;
  char *carryTo;
  int64_t carried, carryEnd, carryRate, carryPitch, carryAhead;
  // A tile with an epilogue of its own runs that on its sums if it has a frame, and stores none.
  CpuFrame *frame;
  int64_t row, lane; // Its first, in the whole product.
} CpuTile;

constexpr int64_t cpuPrefetchPeriod = 16;

typedef void CpuTileKernel(CpuTile *tile);

// to[row][column] = from[row][column], or from[column][row] if the kernel transposes. It may write
// up to whole vectors of columns, and whole `cpuTransposedRows`.
typedef struct CpuCopy {
  const char *from;
  char *to;
  int64_t fromPitch, toPitch, rows, columns;
} CpuCopy;

constexpr int64_t cpuTransposedRows = 4;

typedef void CpuCopyKernel(const CpuCopy *copy);

typedef struct CpuCall {
  int64_t kernel, arguments; // A kernel's number, and where its arguments start.
} CpuCall;

constexpr size_t cpuMostWalkedAxes = 4;
constexpr int64_t cpuMostUnits = 6;
constexpr int64_t cpuDotRows = 4;
// A multiple of every tile's rows.
constexpr int64_t cpuRowGroup = 24;
// An epilogue's ranges of rows start at multiples of this.
constexpr int64_t cpuRowGranule = 16;
// Winograd's method makes a square of this many outputs a side from one of `cpuPatch` inputs.
constexpr int64_t cpuSquare = 4;
constexpr int64_t cpuPatch = cpuSquare + 2;
constexpr int64_t cpuWinogradUnits = 2;
// The most squares that one call transforms back into lines of pixels.
constexpr int64_t cpuTransformedSquares = 9;

constexpr int64_t cpuSortWords = 4;

// Axes that are walked as one, innermost first. Strides are in bytes.
typedef struct CpuWalk {
  int64_t extents[cpuMostWalkedAxes], strides[cpuMostWalkedAxes];
} CpuWalk;

// A batch of matrices, read where it lies. Offsets and strides are in bytes.
typedef struct CpuMatrix {
  int64_t buffer, offset, stride, depthStride;
  CpuWalk batch;
} CpuMatrix;

typedef struct CpuTileCode {
  int64_t kernel, rows;
} CpuTileCode;

// Tiles of one kind, by their width in units: vectors of lanes, or single lanes in a dot tile. Low
// tiles take the last few rows.
typedef struct CpuTiles {
  int64_t unit, mostUnits;
  CpuTileCode tall[cpuMostUnits + 1], low[cpuMostUnits + 1];
} CpuTiles;

// Brings lanes into a thread's scratch. The kernel is a nest, or else copies from `matrix`.
typedef struct CpuPack {
  CpuCall call;
  int64_t isCopy, pitch; // The one of the matrix's strides that is not an element.
  CpuMatrix matrix;
} CpuPack;

typedef struct CpuProduct {
  CpuMatrix matrix; // The operand with a row for each row of the product.
  int64_t rows, depth;
  CpuTiles tiles;
} CpuProduct;

typedef enum CpuStepKind : int64_t {
  CPU_STEP_MAP,
  CPU_STEP_MATMUL,
  CPU_STEP_DOTS,
  CPU_STEP_WINOGRAD,
  CPU_STEP_ATTENTION,
  CPU_STEP_ARGSORT,
  CPU_STEP_TRANSPOSE,
} CpuStepKind;

typedef struct CpuStep {
  CpuStepKind kind;
  int64_t batch;         // For a map, the positions that threads can share; for a sort, its rows.
  int64_t lanes;         // For a sort, the length of a row.
  CpuCall call;          // The map, or the epilogue that takes finished sums.
  int64_t backsUp;       // If not 0, the step runs only if the one this far back asked for a retry.
  int64_t mayStartEarly; // While the last step that may not, its leader, is still running.
  // An epilogue that works along the rows has its sums transposed first, by this copy kernel.
  int64_t isTurned, turn;
  union {
    struct {
      int64_t granule, cycles;
      int64_t isInStrips; // Each task goes through the outer loops, so a thread takes only one.
    } map;
    struct {
      CpuProduct product;
      CpuPack pack;
      int64_t elementBytes, rowGroup;
      int64_t areLanesInput;
      int64_t finishesInTiles; // The call's kernel is then only for lanes in no whole panel.
      CpuSupply supply;
      int64_t mayReadInPlace; // Tiles do so if there are at most `cpuMostRowsInPlace` rows.
      // For all lanes of CPU_STEP_DOTS; else for those that would leave a vector nearly empty.
      CpuTiles dots;
      CpuPack dotPack;
      int64_t hasWindows; // The rows are those of a convolution, and walked as follows.
      CpuWalk rowWalk, depthWalk;
    } matmul;
    struct {
      CpuProduct product; // A matrix for each point of a patch, with a row for each square.
      CpuPack pack;
      CpuCall filters, outputs; // The transforms.
      int64_t height, width;
    } winograd;
    struct {
      CpuProduct scores, values;
      CpuPack pack;
      CpuCall softmax;
      int64_t elementBytes, isCausal;
    } attention;
    struct {
      int64_t keys, order, isFloat, isDescending;
      int64_t room; // `cpuSortWords` for each key. A long row would not fit every thread's scratch.
      CpuRange wanted; // The places of each row that are read.
    } argsort;
    struct {
      CpuMatrix from, to; // Their rows are the step's lanes, and their depth its rows.
      int64_t rows;
    } transpose;
  };
} CpuStep;

// The bytes of a plan are this header and then its sections, each padded to 16 bytes.
typedef enum CpuSection {
  CPU_STEPS,
  CPU_BUFFERS,
  CPU_ARGUMENTS,
  CPU_SIZES, // Terminated texts. The launch's own come first.
  CPU_DATA_SECTION,
  CPU_SYMBOLS, // A word n for each kernel, which is the function "kn".
  CPU_OBJECTS, // Object files, each after its length.
  CPU_SECTIONS,
} CpuSection;

typedef struct CpuHeader {
  int64_t launchSizeCount;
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
