// What every generated kernel may use. Kernels compute f16 and bf16 as floats, which they round
// after each op, so a device needs no extension for them.
#pragma OPENCL FP_CONTRACT OFF

#ifdef HAS_DOUBLES
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#else
typedef float f64; // No op on f64 was accepted, but keys are widened before they are sorted.
#endif

#define GROUP_OF(size) __attribute__((reqd_work_group_size(size, 1, 1)))

float roundF16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half *)&bits);
  return vload_half(0, (half *)&bits);
}

float roundBf16(float x) {
  uint bits = as_uint(x);
  return as_float((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}

// As Python's `%` and `//` for a positive `b`, and 0 where `b` is 0.
long floorMod(long a, long b) { return b ? a % b + (a % b < 0 ? b : 0) : 0; }
long floorDiv(long a, long b) { return b ? a / b - (a % b < 0) : 0; }

// A body that merges neighbouring sorted runs of each row of `keys`. Each work item finds the place
// of one element by bisecting the other run. `from` is not read while runs have one element.
#define MERGE_RUNS(BEFORE)                                                                         \
  long item = get_global_id(0);                                                                    \
  if (item >= count)                                                                               \
    return;                                                                                        \
  long at = item % length, row = item - at, own = at / run * run, other = (at / run ^ 1) * run;    \
  long mine = run > 1 ? from[item] : at, low = other, high = min(other + run, length);             \
  while (low < high) {                                                                             \
    long middle = (low + high) / 2, theirs = run > 1 ? from[row + middle] : middle;                \
    if (other < own ? !BEFORE(keys[row + mine], keys[row + theirs])                                \
                    : BEFORE(keys[row + theirs], keys[row + mine]))                                \
      low = middle + 1;                                                                            \
    else                                                                                           \
      high = middle;                                                                               \
  }                                                                                                \
  to[row + min(own, other) + at - own + low - other] = mine;

#define ASCENDING(a, b) (a < b || (a == a && b != b))
#define DESCENDING(a, b) ASCENDING(b, a)
