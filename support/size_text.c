// Sizes as text, in Python's syntax.
#include "support/size.h"
#include "support/vector.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

// Bounds on the text, so that work on the size stays short and shallow.
static constexpr size_t longestText = 4096;
static constexpr int deepestNesting = 24;
static constexpr int64_t largestExponent = 8;

typedef struct Parser {
  FxSizePool *pool;
  const char *next;
  int depth;
  bool failed;
} Parser;

static FxSize parseSum(Parser *parser);

static bool take(Parser *parser, const char *token) {
  parser->next += strspn(parser->next, " \t");
  size_t length = strlen(token);
  if (parser->failed || strncmp(parser->next, token, length) != 0)
    return false;
  parser->next += length;
  return true;
}

// Powers and products repeat what is inside them, so short text can have a long normal form.
static FxSize checkLength(Parser *parser, FxSize size) {
  parser->failed |= fxSizeSpelled(size) > longestText;
  return parser->failed ? fxNumber(0) : size;
}

static FxSize parseUpTo(Parser *parser, const char *closing) {
  parser->failed |= ++parser->depth > deepestNesting;
  FxSize size = parseSum(parser);
  parser->failed |= !take(parser, closing);
  parser->depth--;
  return size;
}

static FxSize parseOperand(Parser *parser) {
  if (take(parser, "("))
    return parseUpTo(parser, ")");
  bool isMinimum = take(parser, "min(");
  if (isMinimum || take(parser, "max(")) {
    FxSize left = parseUpTo(parser, ",");
    FxSize right = parseUpTo(parser, ")");
    return isMinimum ? fxSizeMin(left, right) : fxSizeMax(left, right);
  }
  const char *start = parser->next;
  if (isdigit((unsigned char)*start)) {
    char *end;
    errno = 0;
    int64_t value = strtoll(start, &end, 10);
    parser->next = end;
    parser->failed |= errno != 0;
    return fxNumber(value);
  }
  size_t length = strspn(start, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
  parser->next += length;
  parser->failed |= !length;
  return parser->failed
             ? fxNumber(0)
             : fxSizeSymbol(parser->pool, fxArenaText(parser->pool->arena, start, length));
}

static FxSize multiply(Parser *parser, FxSize a, FxSize b) {
  int64_t product;
  parser->failed |= ckd_mul(&product, a.constant, b.constant);
  return checkLength(parser, fxSizeMul(a, b));
}

static FxSize parsePower(Parser *parser) {
  int64_t sign = 1;
  while (take(parser, "-"))
    sign = -sign;
  FxSize base = parseOperand(parser);
  FxSize exponent = take(parser, "**") ? parseOperand(parser) : fxNumber(1);
  parser->failed |= exponent.terms || exponent.constant < 0 || exponent.constant > largestExponent;
  FxSize power = fxNumber(sign);
  for (int64_t i = 0; !parser->failed && i < exponent.constant; i++)
    power = multiply(parser, power, base);
  return power;
}

static FxSize parseProduct(Parser *parser) {
  FxSize size = parsePower(parser);
  for (int divisions = 0;;) {
    if (take(parser, "*")) {
      size = multiply(parser, size, parsePower(parser));
      continue;
    }
    bool isRemainder = take(parser, "%");
    if (!isRemainder && !take(parser, "//"))
      return size;
    parser->failed |= parser->depth + ++divisions > deepestNesting;
    size =
        checkLength(parser, (isRemainder ? fxSizeMod : fxSizeFloorDiv)(size, parsePower(parser)));
  }
}

static FxSize parseSum(Parser *parser) {
  FxSize size = parser->failed ? fxNumber(0) : parseProduct(parser);
  for (bool adds; (adds = take(parser, "+")) || take(parser, "-");) {
    FxSize term = multiply(parser, fxNumber(adds ? 1 : -1), parseProduct(parser));
    int64_t sum;
    parser->failed |= ckd_add(&sum, size.constant, term.constant);
    size = checkLength(parser, fxSizeAdd(size, term));
  }
  return size;
}

bool fxSizeParse(FxSizePool *pool, const char *text, size_t length, FxSize *size) {
  const FxSize *cached = fxMapGetBytes(&pool->parsed, text, length);
  if (cached) {
    *size = *cached;
    return true;
  }
  if (length > longestText)
    return false;
  const char *terminated = fxArenaText(pool->arena, text, length);
  Parser parser = {pool, terminated};
  bool overflowedBefore = pool->overflowed;
  pool->overflowed = false;
  *size = parseSum(&parser);
  bool isWhole = !parser.failed && !pool->overflowed && parser.next == terminated + length;
  pool->overflowed = overflowedBefore;
  if (isWhole)
    *fxMapSlotBytes(pool->arena, &pool->parsed, text, length) =
        fxArenaCopy(pool->arena, size, sizeof *size);
  return isWhole;
}

static const char *printOperand(FxArena *arena, FxSize size) {
  const FxAtom *atom = fxSizeAsAtom(size);
  const char *text = fxSizePrint(arena, size);
  return atom || (!size.terms && size.constant >= 0) ? text : fxArenaFormat(arena, "(%s)", text);
}

static const char *printAtom(FxArena *arena, const FxAtom *atom) {
  if (atom->kind == FX_SYMBOL)
    return atom->name;
  if (atom->kind == FX_FLOOR_DIV || atom->kind == FX_MOD)
    return fxArenaFormat(arena, "(%s%s%s)", printOperand(arena, atom->left),
                         atom->kind == FX_MOD ? " % " : "//", printOperand(arena, atom->right));
  const char *left = fxSizePrint(arena, atom->left), *right = fxSizePrint(arena, atom->right);
  bool swap = strcmp(left, right) > 0;
  return fxArenaFormat(arena, "%s(%s, %s)", atom->kind == FX_MIN ? "min" : "max",
                       swap ? right : left, swap ? left : right);
}

// Atoms are numbered in the order that a pool met them, so the text is sorted by spelling instead.
typedef struct Piece {
  const char *text;
  int64_t coefficient;
} Piece;

static int comparePieces(const void *a, const void *b) {
  return strcmp(((const Piece *)a)->text, ((const Piece *)b)->text);
}

static Piece printTerm(FxArena *arena, const FxTerm *term) {
  Piece factors[term->count];
  for (size_t i = 0; i < term->count; i++)
    factors[i].text = printAtom(arena, term->factors[i]);
  qsort(factors, term->count, sizeof(Piece), comparePieces);
  FxText text = {};
  for (size_t i = 0; i < term->count; i++)
    fxTextFormat(arena, &text, "%s%s", i ? "*" : "", factors[i].text);
  return (Piece){text.items, term->coefficient};
}

const char *fxSizePrint(FxArena *arena, FxSize size) {
  size_t count = size.terms ? size.terms->count : 0;
  Piece pieces[count + 1];
  for (size_t i = 0; i < count; i++)
    pieces[i] = printTerm(arena, &size.terms->items[i]);
  qsort(pieces, count, sizeof(Piece), comparePieces);
  if (size.constant || !count)
    pieces[count++] = (Piece){"", size.constant};

  FxText text = {};
  for (size_t i = 0; i < count; i++) {
    bool isNegative = pieces[i].coefficient < 0;
    uint64_t magnitude =
        isNegative ? 0 - (uint64_t)pieces[i].coefficient : (uint64_t)pieces[i].coefficient;
    fxTextFormat(arena, &text, "%s", isNegative ? (i ? " - " : "-") : (i ? " + " : ""));
    if (magnitude != 1 || !*pieces[i].text)
      fxTextFormat(arena, &text, "%" PRIu64 "%s", magnitude, *pieces[i].text ? "*" : "");
    fxTextFormat(arena, &text, "%s", pieces[i].text);
  }
  return text.items;
}
