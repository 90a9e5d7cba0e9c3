// Refuses text that is past a limit before MLIR's parser sees it. That parser recurses on brackets
// and on the operators of an affine expression, takes quadratic time on a long shape or number, and
// lets aliases double a value at each step. Tokens end where they do for MLIR's lexer.
#include "dialect/input.h"
#include "dialect/ir.h"
#include "dialect/limits.h"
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
  char brackets[fxMaxNesting + 1]; // Those that are open.
  int operators;                   // Since the last character that no expression holds.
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

// What follows `%`, `^`, `#` or `!` is a number, or a word that may hold minus signs.
static void skipName(Scanner *scanner) {
  bool isNumber = scanner->next < scanner->end && isDigit(*scanner->next);
  for (; scanner->next < scanner->end; scanner->next++)
    if (isNumber ? !isDigit(*scanner->next) : !isInWord(*scanner->next) && *scanner->next != '-')
      return;
}

static void skipString(Scanner *scanner) {
  while (scanner->next < scanner->end && *scanner->next != '\n') {
    char c = *scanner->next++;
    if (c == '"')
      return;
    scanner->next += c == '\\' && scanner->next < scanner->end;
  }
}

// Skips spaces and comments, and returns the character after them, or 0 at the end.
static char peek(Scanner *scanner) {
  for (bool isComment = false; scanner->next < scanner->end; scanner->next++) {
    char c = *scanner->next;
    scanner->line += c == '\n';
    if (c == '\n' || c == '\r')
      isComment = false;
    else if (c == '/' && startsWith(scanner->next, scanner->end, "//"))
      isComment = true;
    else if (!isComment && c != ' ' && c != '\t' && c)
      return c;
  }
  return 0;
}

static bool reach(Scanner *scanner, int depth) {
  if (scanner->defined && depth > scanner->defined->depth)
    scanner->defined->depth = depth;
  return depth <= fxMaxNesting || fxFail(scanner->error, FX_ERROR_FAILED,
                                         "brackets are nested more than %d deep", fxMaxNesting);
}

static bool openBracket(Scanner *scanner, char bracket) {
  scanner->brackets[scanner->depth++] = bracket;
  return reach(scanner, scanner->depth);
}

// A `>` that closes nothing compares, as in an affine set.
static void closeBracket(Scanner *scanner, char opening) {
  scanner->depth -= scanner->depth && scanner->brackets[scanner->depth - 1] == opening;
}

static bool countOperator(Scanner *scanner) {
  return ++scanner->operators <= fxMaxNesting ||
         fxFail(scanner->error, FX_ERROR_FAILED, "an expression has more than %d operators",
                fxMaxNesting);
}

// `name` may be an op's, which ends the definition of an alias.
static bool noteOp(Scanner *scanner, const char *name) {
  if (!scanner->depth)
    scanner->defined = nullptr;
  scanner->calls += startsWith(name, scanner->end, "fx.call_");
  return scanner->calls <= fxMaxOps ||
         fxFail(scanner->error, FX_ERROR_FAILED, "there are more than %ld calls", fxMaxOps);
}

static bool checkNumber(Scanner *scanner, const char *start) {
  int axes = 0;
  for (const char *at = start + 1; at < scanner->next; at++)
    axes += *at == 'x' && isDigit(at[-1]);
  if (axes > fxMaxRank)
    return fxFail(scanner->error, FX_ERROR_FAILED, "a tensor may have at most %d axes", fxMaxRank);
  return (size_t)(scanner->next - start) <= longestNumber ||
         fxFail(scanner->error, FX_ERROR_FAILED, "a number has more than %zu digits",
                longestNumber);
}

static bool scanWord(Scanner *scanner, const char *start) {
  skipWord(scanner);
  MlirStringRef word = mlirStringRefCreate(start, scanner->next - start);
  // After a `?`, the rest of a shape starts with an x.
  if (isDigit(*start) || (*start == 'x' && word.length > 1 && isDigit(start[1])))
    return checkNumber(scanner, start);
  if (memchr(start, '.', word.length) || mlirStringRefEqual(word, fxString("module")))
    return noteOp(scanner, start);
  static const char *const operators[] = {"mod", "floordiv", "ceildiv"};
  for (size_t i = 0; i < FX_COUNT(operators); i++)
    if (mlirStringRefEqual(word, fxString(operators[i])))
      return countOperator(scanner);
  return true;
}

static bool scanAlias(Scanner *scanner, const char *start) {
  skipName(scanner);
  size_t length = scanner->next - start;
  if (!scanner->depth && peek(scanner) == '=') {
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
  case '"':
    skipString(scanner);
    return peek(scanner) != '(' || noteOp(scanner, start + 1);
  case '-':
    if (!startsWith(scanner->next, scanner->end, ">"))
      return countOperator(scanner);
    scanner->next++;
    return true;
  case '+':
  case '*':
    return countOperator(scanner);
  case ',':
  case ':':
  case '=':
    scanner->operators = 0;
    return true;
  case '<':
    return peek(scanner) == '=' || openBracket(scanner, '<');
  case '(':
  case '[':
  case '{':
    return openBracket(scanner, *start);
  case ')':
    closeBracket(scanner, '(');
    return true;
  case ']':
  case '}':
  case '>':
    closeBracket(scanner, (char)(*start - 2)); // In ASCII, each is two after its partner.
    return true;
  case '%':
  case '^':
    skipName(scanner);
    return true;
  case '#':
  case '!':
    return scanAlias(scanner, start);
  default:
    return !isInWord(*start) || scanWord(scanner, start);
  }
}

bool fxVerifyText(MlirStringRef *ir, size_t *line, FxError *error) {
  static constexpr char byteOrderMark[] = "\xEF\xBB\xBF";
  const char *end = ir->data + ir->length;
  *line = 1;
  if (startsWith(ir->data, end, "\xFF\xFE") || startsWith(ir->data, end, "\xFE\xFF"))
    return fxFail(error, FX_ERROR_FAILED, "the text is UTF-16; save it as UTF-8");
  if (startsWith(ir->data, end, byteOrderMark))
    *ir = mlirStringRefCreate(ir->data + strlen(byteOrderMark), ir->length - strlen(byteOrderMark));
  Scanner scanner = {.error = error, .next = ir->data, .end = end, .line = 1};
  bool isWithinLimits = true;
  while (isWithinLimits && peek(&scanner)) {
    const char *start = scanner.next;
    Alias *defined = scanner.defined;
    isWithinLimits = scan(&scanner);
    if (defined)
      defined->ownBytes += scanner.next - start;
  }
  *line = scanner.line;
  fxArenaFree(&scanner.arena);
  return isWithinLimits;
}
