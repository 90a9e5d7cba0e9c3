// Checks the spelling of sizes, and that simplifying a random expression never changes its value.
#include "support/size.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FxArena arena;
static int failures;

static void expectText(const char *text, const char *expected) {
  FxSizePool pool = {.arena = &arena};
  FxSize size;
  const char *got = fxSizeParse(&pool, text, strlen(text), &size) ? fxSizePrint(&arena, size) : "";
  if (strcmp(got, expected) != 0)
    failures += printf("'%s' became '%s', not '%s'\n", text, got, expected) > 0;
}

static int64_t draw(int64_t limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (int64_t)(state >> 33) % limit;
}

// A size, and the number that it is for the chosen values of the symbols.
typedef struct Sample {
  FxSize size, value;
} Sample;

static Sample drawSample(const Sample *leaves, int depth) {
  static FxSize (*const functions[])(FxSize, FxSize) = {
      fxSizeAdd, fxSizeAdd, fxSizeSub, fxSizeMul, fxSizeMin, fxSizeMax, fxSizeFloorDiv, fxSizeMod};
  FxSize number = fxNumber(1 + draw(8));
  if (!depth)
    return draw(3) ? leaves[draw(4)] : (Sample){number, number};
  auto function = functions[draw(FX_COUNT(functions))];
  Sample a = drawSample(leaves, depth - 1), b = drawSample(leaves, (int)draw(depth));
  if (function == fxSizeFloorDiv || function == fxSizeMod)
    b = draw(2) ? leaves[draw(2)] : (Sample){number, number};
  return (Sample){function(a.size, b.size), function(a.value, b.value)};
}

static void checkRandomSize() {
  FxSizePool pool = {.arena = &arena};
  int64_t values[4] = {1 + draw(9), 1 + draw(9), draw(4)}, got;
  values[3] = draw(values[0]);
  Sample leaves[4] = {{fxSizeSymbol(&pool, "a")}};
  leaves[1].size = fxSizeSymbol(&pool, "b");
  leaves[2].size = fxSizeIndex(&pool, fxNumber(4));
  leaves[3].size = fxSizeIndex(&pool, leaves[0].size);
  for (size_t i = 0; i < 4; i++)
    leaves[i].value = fxNumber(values[i]);
  Sample x = drawSample(leaves, 4), y = drawSample(leaves, 2);
  if (!fxSizeEvaluate(fxSizeRecombine(x.size), values, &got) || got != x.value.constant ||
      (fxSizeAtMost(x.size, y.size) && got > y.value.constant))
    failures += printf("%s has the wrong value or bound\n", fxSizePrint(&arena, x.size)) > 0;
}

int main() {
  expectText("s1*2 + 1 + s0 - s1", "s0 + s1 + 1");
  expectText("(b + 1)*(a - 1)", "a + a*b - b - 1");
  expectText("(6*s0 + 7)//2", "3*s0 + 3");
  expectText("(s0*s1 + s1)//(s0 + 1)", "s1");
  expectText("s0//2//3 + s0**2 % s0", "(s0//6)");
  expectText("max(s0, 0) + min(s0, 512)", "min(512, s0) + s0");
  expectText("s0 +", "");
  expectText("9223372036854775807*2", "");
  for (int i = 0; i < 20000; i++) {
    checkRandomSize();
    fxArenaFree(&arena);
  }
  return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
