// Refuses text that is past a limit before MLIR's parser sees it. That parser recurses on brackets,
// takes quadratic time on a long shape or number, and lets aliases double a value at each step.
#include "dialect/ir.h"
#include "dialect/limits.h"
#include "dialect/verify.h"
#include "support/error.h"
#include "support/map.h"

#include <string.h>

static constexpr size_t longestNumber = 2048; // A shape counts as one.

// An alias as it would be if those that it mentions were written out.
typedef struct Alias {
  int depth;
  size_t ownBytes, mentionedBytes;
} Alias;

typedef struct Scanner {
  FxArena arena;
  FxError *error;
  const char *next, *end;
  size_t line;
  int depth;
  long calls;
  FxMap aliases;
  Alias *defined; // The alias whose definition is being read, or null.
} Scanner;

static bool startsWith(const char *text, const char *end, const char *prefix) {
  return (size_t)(end - text) >= strlen(prefix) && !memcmp(text, prefix, strlen(prefix));
}

static bool isDigit(char c) { return '0' <= c && c <= '9'; }

static bool isInWord(char c) {
  return ('a' <= (c | ' ') && (c | ' ') <= 'z') || isDigit(c) || c == '_' || c == '.' || c == '$';
}

static void skipWord(Scanner *scanner) {
  while (scanner->next < scanner->end && isInWord(*scanner->next))
    scanner->next++;
}

// Skips to the end of a string or a comment.
static void skipText(Scanner *scanner, bool isString) {
  while (scanner->next < scanner->end && *scanner->next != '\n' && *scanner->next != '\r') {
    char c = *scanner->next++;
    if (isString && c == '"')
      return;
    scanner->next += isString && c == '\\' && scanner->next < scanner->end;
  }
}

static bool reach(Scanner *scanner, int depth) {
  if (scanner->defined && depth > scanner->defined->depth)
    scanner->defined->depth = depth;
  return depth <= fxMaxNesting || fxFail(scanner->error, FX_ERROR_FAILED,
                                         "brackets are nested more than %d deep", fxMaxNesting);
}

static bool countCall(Scanner *scanner, const char *word) {
  scanner->calls += startsWith(word, scanner->end, "fx.call_");
  return scanner->calls <= fxMaxOps ||
         fxFail(scanner->error, FX_ERROR_FAILED, "there are more than %ld calls", fxMaxOps);
}

static bool scanNumber(Scanner *scanner, const char *start) {
  skipWord(scanner);
  int axes = 0;
  for (const char *at = start; at < scanner->next; at++)
    axes += *at == 'x' && isDigit(at[-1]);
  if (axes > fxMaxRank)
    return fxFail(scanner->error, FX_ERROR_FAILED, "a tensor may have at most %d axes", fxMaxRank);
  return (size_t)(scanner->next - start) <= longestNumber ||
         fxFail(scanner->error, FX_ERROR_FAILED, "a number has more than %zu digits",
                longestNumber);
}

static bool scanAlias(Scanner *scanner, const char *start) {
  skipWord(scanner);
  size_t length = scanner->next - start;
  while (scanner->next < scanner->end && (*scanner->next == ' ' || *scanner->next == '\t'))
    scanner->next++;
  if (!scanner->depth && startsWith(scanner->next, scanner->end, "=")) {
    scanner->next++;
    scanner->defined = FX_NEW(&scanner->arena, Alias, 1);
    *fxMapSlotBytes(&scanner->arena, &scanner->aliases, start, length) = scanner->defined;
    return true;
  }
  const Alias *used = scanner->defined ? fxMapGetBytes(&scanner->aliases, start, length) : nullptr;
  if (!used)
    return true;
  scanner->defined->mentionedBytes += used->ownBytes + used->mentionedBytes;
  if (scanner->defined->mentionedBytes > fxMaxAliasBytes)
    return fxFail(scanner->error, FX_ERROR_FAILED,
                  "an alias takes more than %zu bytes from other aliases", fxMaxAliasBytes);
  return reach(scanner, scanner->depth + used->depth);
}

// Reads a token, or one character of it.
static bool scan(Scanner *scanner) {
  const char *start = scanner->next++;
  switch (*start) {
  case '\n':
    scanner->line++;
    if (!scanner->depth && scanner->defined && scanner->defined->ownBytes)
      scanner->defined = nullptr;
    return true;
  case '"':
    skipText(scanner, true);
    return countCall(scanner, start + 1);
  case '/':
    skipText(scanner, false);
    return true;
  case '-':
    scanner->next += startsWith(scanner->next, scanner->end, ">");
    return true;
  case '(':
  case '[':
  case '{':
  case '<':
    return reach(scanner, ++scanner->depth);
  case ')':
  case ']':
  case '}':
  case '>':
    scanner->depth -= scanner->depth > 0;
    return true;
  case '#':
  case '!':
    return scanAlias(scanner, start);
  default:
    if (isDigit(*start))
      return scanNumber(scanner, start);
    if (!isInWord(*start))
      return true;
    skipWord(scanner);
    return countCall(scanner, start);
  }
}

bool fxVerifyText(MlirStringRef *ir, size_t *line, FxError *error) {
  static constexpr char byteOrderMark[] = "\xEF\xBB\xBF";
  const char *end = ir->data + ir->length;
  *line = 1;
  if (startsWith(ir->data, end, "ML\xEFR"))
    return true;
  if (startsWith(ir->data, end, "\xFF\xFE") || startsWith(ir->data, end, "\xFE\xFF"))
    return fxFail(error, FX_ERROR_FAILED, "the text is UTF-16; save it as UTF-8");
  if (startsWith(ir->data, end, byteOrderMark))
    *ir = mlirStringRefCreate(ir->data + strlen(byteOrderMark), ir->length - strlen(byteOrderMark));
  Scanner scanner = {.error = error, .next = ir->data, .end = end, .line = 1};
  bool isWithinLimits = true;
  while (isWithinLimits && scanner.next < end) {
    const char *start = scanner.next;
    Alias *defined = scanner.defined;
    isWithinLimits = scan(&scanner);
    if (defined && *start > ' ')
      defined->ownBytes += scanner.next - start;
  }
  *line = scanner.line;
  fxArenaFree(&scanner.arena);
  return isWithinLimits;
}
