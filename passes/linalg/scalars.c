// What the elementwise ops do to one element, in the arith and math dialects.
#include "passes/linalg/writer.h"

#include <inttypes.h>
#include <string.h>

// The op for floats, for signed integers, and for ui8 and bool if that differs. The float ops that
// are left out have the same name in the math dialect.
static const struct {
  const char *real, *integer, *natural;
} spellings[FX_OP_COUNT] = {
    [FX_OP_ROUND] = {"math.roundeven"},
    [FX_OP_NEG] = {"arith.negf"},
    [FX_OP_ABS] = {"math.absf", "math.absi"},
    [FX_OP_ADD] = {"arith.addf", "arith.addi"},
    [FX_OP_SUB] = {"arith.subf", "arith.subi"},
    [FX_OP_MUL] = {"arith.mulf", "arith.muli"},
    [FX_OP_DIV] = {"arith.divf", "arith.divsi", "arith.divui"},
    [FX_OP_REM] = {"arith.remf", "arith.remsi", "arith.remui"},
    [FX_OP_MAX] = {"arith.maximumf", "arith.maxsi", "arith.maxui"},
    [FX_OP_MIN] = {"arith.minimumf", "arith.minsi", "arith.minui"},
    [FX_OP_POW] = {"math.powf"},
    [FX_OP_AND] = {.integer = "arith.andi"},
    [FX_OP_OR] = {.integer = "arith.ori"},
    [FX_OP_XOR] = {.integer = "arith.xori"},
    [FX_OP_SHL] = {.integer = "arith.shli"},
    [FX_OP_SHR] = {nullptr, "arith.shrsi", "arith.shrui"},
};

static bool isUnsigned(FxDtype dtype) { return dtype == FX_BOOL || dtype == FX_U8; }

static const char *writeInteger(FxFunction *f, int64_t value, FxDtype dtype) {
  if (dtype == FX_BOOL)
    return fxWriteValue(f, "arith.constant %s", value ? "true" : "false");
  int spare = 64 - (8 * (int)fxDtypeBytes(dtype));
  return fxWriteValue(f, "arith.constant %" PRId64 " : %s",
                      (int64_t)((uint64_t)value << spare) >> spare, fxScalarTypeText(dtype));
}

// Bits are exact, hold infinities and NaN, and do not depend on the locale.
static const char *writeReal(FxFunction *f, double value, FxDtype dtype) {
  if (dtype == FX_F64) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return fxWriteValue(f, "arith.constant 0x%016" PRIX64 " : f64", bits);
  }
  uint32_t bits;
  memcpy(&bits, &(float){(float)value}, sizeof bits);
  return fxWriteScalarCast(f, fxWriteValue(f, "arith.constant 0x%08" PRIX32 " : f32", bits), FX_F32,
                           dtype);
}

const char *fxWriteScalarConstant(FxFunction *f, FxExpr constant) {
  return fxDtypeIsFloat(constant->dtype) ? writeReal(f, constant->real, constant->dtype)
                                         : writeInteger(f, constant->integer, constant->dtype);
}

static const char *writeCompare(FxFunction *f, FxPredicate predicate, FxDtype dtype,
                                const char *lhs, const char *rhs) {
  static const char *const reals[] = {"oeq", "une", "olt", "ole", "ogt", "oge"};
  static const char *const integers[] = {"eq", "ne", "slt", "sle", "sgt", "sge"};
  static const char *const naturals[] = {"eq", "ne", "ult", "ule", "ugt", "uge"};
  const char *const *names = isUnsigned(dtype) ? naturals : integers;
  return fxWriteValue(f, "arith.%s %s, %s, %s : %s", fxDtypeIsFloat(dtype) ? "cmpf" : "cmpi",
                      (fxDtypeIsFloat(dtype) ? reals : names)[predicate], lhs, rhs,
                      fxScalarTypeText(dtype));
}

static const char *writeSelect(FxFunction *f, FxDtype dtype, const char *condition, const char *lhs,
                               const char *rhs) {
  return fxWriteValue(f, "arith.select %s, %s, %s : %s", condition, lhs, rhs,
                      fxScalarTypeText(dtype));
}

// The one op that converts between two dtypes that need no step in between.
static const char *castName(FxDtype from, FxDtype to) {
  bool widens = from == FX_BOOL || fxDtypeBytes(from) < fxDtypeBytes(to);
  if (fxDtypeIsFloat(from) && fxDtypeIsFloat(to))
    return widens ? "extf" : "truncf";
  if (fxDtypeIsFloat(from))
    return "fptosi";
  if (fxDtypeIsFloat(to))
    return isUnsigned(from) ? "uitofp" : "sitofp";
  if (!widens)
    return "trunci";
  return isUnsigned(from) ? "extui" : "extsi";
}

const char *fxWriteScalarCast(FxFunction *f, const char *x, FxDtype from, FxDtype to) {
  if (strcmp(fxScalarTypeText(from), fxScalarTypeText(to)) == 0)
    return x;
  FxDtype between = from;
  if (from != FX_F32 && to != FX_F32 && (fxDtypeIsHalf(from) || fxDtypeIsHalf(to)))
    between = FX_F32;
  else if (fxDtypeIsFloat(from) && !fxDtypeIsFloat(to) && to != FX_I64 && to != FX_BOOL)
    between = FX_I64;
  if (between != from)
    return fxWriteScalarCast(f, fxWriteScalarCast(f, x, from, between), between, to);
  if (to == FX_BOOL)
    return writeCompare(f, FX_NE, from, x,
                        fxDtypeIsFloat(from) ? writeReal(f, 0, from) : writeInteger(f, 0, from));
  return fxWriteValue(f, "arith.%s %s : %s to %s", castName(from, to), x, fxScalarTypeText(from),
                      fxScalarTypeText(to));
}

// `rhs` is null for a unary op.
static const char *writePlain(FxFunction *f, FxOpcode opcode, FxDtype dtype, const char *lhs,
                              const char *rhs) {
  const char *name = fxDtypeIsFloat(dtype) ? spellings[opcode].real : spellings[opcode].integer;
  if (isUnsigned(dtype) && spellings[opcode].natural)
    name = spellings[opcode].natural;
  if (!name)
    name = fxArenaFormat(f->arena, "math%s", strchr(fxOpcodeName(opcode), '.'));
  return fxWriteValue(f, "%s %s%s%s : %s", name, lhs, rhs ? ", " : "", rhs ? rhs : "",
                      fxScalarTypeText(dtype));
}

static const char *writeDivision(FxFunction *f, FxOpcode opcode, FxDtype dtype, const char *lhs,
                                 const char *rhs) {
  const char *zero = writeInteger(f, 0, dtype);
  fxWriteOp(f, "cf.assert %s, \"integer division by zero\"",
            writeCompare(f, FX_NE, dtype, rhs, zero));
  if (isUnsigned(dtype))
    return writePlain(f, opcode, dtype, lhs, rhs);
  // MIN / -1 is undefined upstream, so -lhs / 1 stands in for lhs / -1.
  const char *negates = writeCompare(f, FX_EQ, dtype, rhs, writeInteger(f, -1, dtype));
  lhs = writeSelect(f, dtype, negates, writePlain(f, FX_OP_SUB, dtype, zero, lhs), lhs);
  rhs = writeSelect(f, dtype, negates, writeInteger(f, 1, dtype), rhs);
  return writePlain(f, opcode, dtype, lhs, rhs);
}

static const char *writeShift(FxFunction *f, FxOpcode opcode, FxDtype dtype, const char *lhs,
                              const char *rhs) {
  const char *most = writeInteger(f, (8 * (int64_t)fxDtypeBytes(dtype)) - 1, dtype);
  const char *count =
      fxWriteValue(f, "arith.minui %s, %s : %s", rhs, most, fxScalarTypeText(dtype));
  const char *shifted = writePlain(f, opcode, dtype, lhs, count);
  if (opcode == FX_OP_SHR && !isUnsigned(dtype))
    return shifted;
  const char *fits = writeCompare(f, FX_EQ, dtype, count, rhs);
  return writeSelect(f, dtype, fits, shifted, writeInteger(f, 0, dtype));
}

const char *fxWriteCombine(FxFunction *f, FxOpcode opcode, FxDtype dtype, const char *lhs,
                           const char *rhs) {
  if (fxDtypeIsFloat(dtype)) {
    FxDtype wide = fxDtypeWiden(dtype);
    lhs = fxWriteScalarCast(f, lhs, dtype, wide);
    rhs = rhs ? fxWriteScalarCast(f, rhs, dtype, wide) : nullptr;
    return fxWriteScalarCast(f, writePlain(f, opcode, wide, lhs, rhs), wide, dtype);
  }
  switch (opcode) {
  case FX_OP_NEG:
    return writePlain(f, FX_OP_SUB, dtype, writeInteger(f, 0, dtype), lhs);
  case FX_OP_ABS:
    return isUnsigned(dtype) ? lhs : writePlain(f, opcode, dtype, lhs, nullptr);
  case FX_OP_NOT:
    return writePlain(f, FX_OP_XOR, dtype, lhs, writeInteger(f, -1, dtype));
  case FX_OP_DIV:
  case FX_OP_REM:
    return writeDivision(f, opcode, dtype, lhs, rhs);
  case FX_OP_SHL:
  case FX_OP_SHR:
    return writeShift(f, opcode, dtype, lhs, rhs);
  default:
    return writePlain(f, opcode, dtype, lhs, rhs);
  }
}

const char *fxWriteScalarOp(FxFunction *f, FxExpr x, const char *const *operands) {
  switch (x->opcode) {
  case FX_OP_COMPARE:
    return writeCompare(f, x->predicate, x->operands[0]->dtype, operands[0], operands[1]);
  case FX_OP_SELECT:
    return writeSelect(f, x->dtype, operands[0], operands[1], operands[2]);
  case FX_OP_CAST:
    return fxWriteScalarCast(f, operands[0], x->operands[0]->dtype, x->dtype);
  default:
    return fxWriteCombine(f, x->opcode, x->dtype, operands[0],
                          x->operandCount == 2 ? operands[1] : nullptr);
  }
}

const char *fxWriteCheckedIndex(FxFunction *f, const char *position, FxSize extent) {
  const char *index = fxWriteValue(f, "arith.index_cast %s : i64 to index", position);
  const char *fits =
      fxWriteValue(f, "arith.cmpi ult, %s, %s : index", index, fxWriteSize(f, extent));
  fxWriteOp(f, "cf.assert %s, \"index out of range\"", fits);
  return index;
}
