// Sizes, memory accesses and elementwise ops, as expressions in OpenCL C.
#include "targets/opencl/kernel.h"

#include <inttypes.h>
#include <string.h>

const char *oclType(FxDtype dtype) {
  static const char *const types[] = {"uchar", "uchar", "char",  "short", "int",
                                      "long",  "float", "float", "float", "f64"};
  return types[dtype];
}

const char *oclName(OclPrinter *printer, const ArrayExpr *expr) {
  return OCL_TEXT(printer, "v%zu", expr->id);
}

static const char *symbol(OclPrinter *printer, const FxAtom *atom) {
  // An index that was read from a tensor may be so large that an offset would overflow.
  const ArrayExpr *bound = fxMapGet(&printer->nest->bindings, atom);
  if (bound)
    return OCL_TEXT(printer, "min((ulong)%s, (ulong)%s)", oclName(printer, bound),
                    oclSize(printer, atom->left));
  void **name = fxMapSlot(printer->arena, &printer->atomNames, atom);
  if (!*name) {
    *name = OCL_TEXT(printer, "n%zu", printer->kernel.sizes.count);
    FX_PUSH(printer->arena, printer->kernel.sizes, fxSizeOfAtom(&printer->nest->graph->pool, atom));
  }
  return *name;
}

static const char *factor(OclPrinter *printer, const FxAtom *atom) {
  if (atom->kind == FX_SYMBOL)
    return symbol(printer, atom);
  const char *left = oclSize(printer, atom->left), *right = oclSize(printer, atom->right);
  bool isPlain = fxSizeAtMost(fxNumber(0), atom->left) && fxSizeAtMost(fxNumber(1), atom->right);
  if (isPlain && (atom->kind == FX_FLOOR_DIV || atom->kind == FX_MOD))
    return OCL_TEXT(printer, "((ulong)%s %c %s)", left, atom->kind == FX_MOD ? '%' : '/', right);
  static const char *const functions[] = {
      [FX_FLOOR_DIV] = "floorDiv", [FX_MOD] = "floorMod", [FX_MIN] = "min", [FX_MAX] = "max"};
  return OCL_TEXT(printer, "%s(%s, %s)", functions[atom->kind], left, right);
}

const char *oclSize(OclPrinter *printer, FxSize size) {
  FxText text = {};
  fxTextFormat(printer->arena, &text, "(%" PRId64 "L", size.constant);
  FX_EACH_TERM (term, size) {
    fxTextFormat(printer->arena, &text, " + %" PRId64, term->coefficient);
    for (size_t i = 0; i < term->count; i++)
      fxTextFormat(printer->arena, &text, " * (long)%s", factor(printer, term->factors[i]));
  }
  fxTextAppend(printer->arena, &text, ")", 1);
  return text.items;
}

static const char *buffer(OclPrinter *printer, int64_t number, FxDtype dtype) {
  void **name = fxMapSlotBytes(printer->arena, &printer->bufferNames, &number, sizeof number);
  if (!*name) {
    *name = OCL_TEXT(printer, "b%zu", printer->kernel.buffers.count);
    FX_PUSH(printer->arena, printer->kernel.buffers, number);
    const char *type = dtype == FX_F16 ? "half" : dtype == FX_BF16 ? "ushort" : oclType(dtype);
    fxTextFormat(printer->arena, &printer->parameters, ", global %s *restrict %s", type,
                 (const char *)*name);
  }
  return *name;
}

const char *oclRead(OclPrinter *printer, const ArrayExpr *access) {
  const char *base = buffer(printer, access->buffer, access->dtype);
  const char *offset = oclSize(printer, access->size);
  return access->dtype == FX_F16 ? OCL_TEXT(printer, "vload_half(%s, %s)", offset, base)
         : access->dtype == FX_BF16
             ? OCL_TEXT(printer, "as_float((uint)%s[%s] << 16)", base, offset)
             : OCL_TEXT(printer, "%s[%s]", base, offset);
}

const char *oclWrite(OclPrinter *printer, const ArrayExpr *access, const char *value) {
  const char *base = buffer(printer, access->buffer, access->dtype);
  const char *offset = oclSize(printer, access->size);
  if (access->dtype == FX_F16)
    return OCL_TEXT(printer, "vstore_half(%s, %s, %s)", value, offset, base);
  value = access->dtype == FX_BF16 ? OCL_TEXT(printer, "as_uint(%s) >> 16", value) : value;
  return OCL_TEXT(printer, "%s[%s] = %s", base, offset, value);
}

static const char *rounded(OclPrinter *printer, FxDtype dtype, const char *value) {
  const char *function = dtype == FX_F16 ? "roundF16" : dtype == FX_BF16 ? "roundBf16" : "";
  return OCL_TEXT(printer, "%s((%s)(%s))", function, oclType(dtype), value);
}

const char *oclConstant(OclPrinter *printer, FxDtype dtype, int64_t integer, double real) {
  union {
    double f64;
    float f32;
    uint64_t wide;
    uint32_t narrow;
  } bits = {real};
  if (dtype == FX_F64)
    return OCL_TEXT(printer, "as_double(0x%" PRIx64 "UL)", bits.wide);
  bits.f32 = (float)real;
  return rounded(printer, dtype,
                 fxDtypeIsFloat(dtype) ? OCL_TEXT(printer, "as_float(0x%" PRIx32 "U)", bits.narrow)
                                       : OCL_TEXT(printer, "0x%" PRIx64 "UL",
                                                  dtype == FX_BOOL ? !!integer : integer));
}

// In a formula, A and B are the operands, U an unsigned type that is wide enough and W their width.
// Null stands for the function that has the op's name.
static const char *formula(ArrayOpcode op, FxDtype dtype) {
  static const struct {
    const char *real, *integer;
  } formulas[ARRAY_SELECT] = {
      [ARRAY_ADD] = {"A + B", "(U)A + (U)B"},
      [ARRAY_SUB] = {"A - B", "(U)A - (U)B"},
      [ARRAY_MUL] = {"A * B", "(U)A * (U)B"},
      [ARRAY_DIV] = {"A / B", "B == -1 ? -(U)A : A / (B ? B : 1)"},
      [ARRAY_REM] = {"fmod(A, B)", "B == -1 || !B ? 0 : A % B"},
      [ARRAY_NEG] = {"-A", "-(U)A"},
      [ARRAY_ABS] = {"fabs(A)", "A < 0 ? -(U)A : A"},
      [ARRAY_ROUND] = {"rint(A)"},
      [ARRAY_RSQRT] = {"1 / sqrt(A)"},
      [ARRAY_MAX] = {"A > B || A != A ? A : B", "A > B ? A : B"},
      [ARRAY_MIN] = {"A < B || A != A ? A : B", "A < B ? A : B"},
      [ARRAY_NOT] = {nullptr, "~A"},
      [ARRAY_AND] = {nullptr, "A & B"},
      [ARRAY_OR] = {nullptr, "A | B"},
      [ARRAY_XOR] = {nullptr, "A ^ B"},
      [ARRAY_SHL] = {nullptr, "(U)B < W ? (U)A << B : 0"},
      [ARRAY_SHR] = {nullptr, "(U)B < W ? A >> B : -(A < 0)"},
      [ARRAY_EQ] = {"A == B", "A == B"},
      [ARRAY_NE] = {"A != B", "A != B"},
      [ARRAY_LT] = {"A < B", "A < B"},
      [ARRAY_LE] = {"A <= B", "A <= B"},
      [ARRAY_GT] = {"A > B", "A > B"},
      [ARRAY_GE] = {"A >= B", "A >= B"},
  };
  if (dtype == FX_BOOL && (op == ARRAY_NOT || op == ARRAY_ADD))
    return op == ARRAY_NOT ? "!A" : "A | B";
  return fxDtypeIsFloat(dtype) ? formulas[op].real : formulas[op].integer;
}

const char *oclApply(OclPrinter *printer, ArrayOpcode op, FxDtype dtype, const char *a,
                     const char *b) {
  const char *pattern = formula(op, dtype);
  if (!pattern)
    pattern = OCL_TEXT(printer, "%s(%s)", arrayOpcodeName(op), b ? "A, B" : "A");
  static const char letters[] = "ABUW";
  const char *meanings[] = {a, b, dtype == FX_I64 ? "ulong" : "uint",
                            OCL_TEXT(printer, "%zu", 8 * fxDtypeBytes(dtype))};
  FxText text = {};
  for (; *pattern; pattern++) {
    const char *letter = strchr(letters, *pattern);
    const char *piece = letter ? meanings[letter - letters] : pattern;
    fxTextAppend(printer->arena, &text, piece, letter ? strlen(piece) : 1);
  }
  return rounded(printer, op >= ARRAY_EQ ? FX_BOOL : dtype, text.items);
}

const char *oclCast(OclPrinter *printer, FxDtype from, FxDtype to, const char *x) {
  if (to == FX_BOOL)
    return OCL_TEXT(printer, "%s != 0", x);
  bool truncates = fxDtypeIsFloat(from) && !fxDtypeIsFloat(to);
  return rounded(printer, to, truncates ? OCL_TEXT(printer, "convert_long_sat(%s)", x) : x);
}

const char *oclValue(OclPrinter *printer, const ArrayExpr *expr) {
  const char *x[FX_COUNT(expr->operands)];
  for (size_t i = 0; i < FX_COUNT(x); i++)
    x[i] = expr->operands[i] ? oclName(printer, expr->operands[i]) : nullptr;
  FxDtype from = expr->operands[0] ? expr->operands[0]->dtype : expr->dtype;
  switch (expr->op) {
  case ARRAY_CONSTANT:
    return oclConstant(printer, expr->dtype, expr->integer, expr->real);
  case ARRAY_INDEX:
    return oclSize(printer, expr->size);
  case ARRAY_WITHIN:
    const char *position = oclSize(printer, expr->size);
    return OCL_TEXT(printer, "(ulong)%s < (ulong)%s", position, oclSize(printer, expr->limit));
  case ARRAY_LOAD:
    return x[0] ? OCL_TEXT(printer, "%s ? %s : 0", x[0], oclRead(printer, expr))
                : oclRead(printer, expr);
  case ARRAY_CHECK:
  case ARRAY_AFTER:
    return x[0];
  case ARRAY_SELECT:
    return OCL_TEXT(printer, "%s ? %s : %s", x[0], x[1], x[2]);
  case ARRAY_CAST:
    return oclCast(printer, from, expr->dtype, x[0]);
  case ARRAY_MULADD:
    return rounded(printer, expr->dtype, OCL_TEXT(printer, "%s * %s + %s", x[0], x[1], x[2]));
  default:
    return oclApply(printer, expr->op, from, x[0], x[1]);
  }
}

const char *oclFault(OclPrinter *printer, const ArrayExpr *expr) {
  bool divides = (expr->op == ARRAY_DIV || expr->op == ARRAY_REM) && !fxDtypeIsFloat(expr->dtype);
  if (!divides && expr->op != ARRAY_CHECK)
    return nullptr;
  const ArrayExpr *needed = expr->operands[divides], *guard = expr->operands[divides + 1];
  if (needed->op == ARRAY_CONSTANT && needed->integer)
    return nullptr;
  return OCL_TEXT(printer, "if (!%s && %s) atomic_xchg(%s, %d)", oclName(printer, needed),
                  guard ? oclName(printer, guard) : "true", buffer(printer, oclFaultBuffer, FX_I32),
                  divides ? FX_ERROR_ZERO_DIVISION : FX_ERROR_INDEX);
}
