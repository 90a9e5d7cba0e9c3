// Has independent chains of instructions advance in step. A processor looks too few instructions
// ahead to overlap long chains that come one after the other, and LLVM leaves them so.
#include "targets/cpu/codegen/emit.h"

#include <stdlib.h>

typedef struct Place {
  Value instruction;
  size_t number; // From the end.
  size_t height; // The longest chain of users after it.
} Place;

static int comesFirst(const void *a, const void *b) {
  const Place *x = a, *y = b;
  if (x->height != y->height)
    return x->height > y->height ? -1 : 1;
  return x->number > y->number ? -1 : 1;
}

CpuStretch cpuBeginStretch(CpuEmitter *e) {
  LLVMBasicBlockRef block = LLVMGetInsertBlock(e->builder);
  return (CpuStretch){block, LLVMGetLastInstruction(block)};
}

void cpuInterleave(CpuEmitter *e, CpuStretch stretch) {
  if (stretch.block != LLVMGetInsertBlock(e->builder))
    return;
  FxArena arena = {};
  FxMap heights = {};
  FX_VECTOR(Place) places = {};
  for (Value last; (last = LLVMGetLastInstruction(stretch.block)) != stretch.before;) {
    const size_t *known = fxMapGet(&heights, last);
    size_t height = known ? *known : 0;
    FX_PUSH(&arena, places, (Place){last, places.count, height});
    for (int i = 0; i < LLVMGetNumOperands(last); i++) {
      void **slot = fxMapSlot(&arena, &heights, LLVMGetOperand(last, i));
      size_t *above = *slot ? *slot : (*slot = FX_NEW(&arena, size_t, 1));
      *above = *above > height ? *above : height + 1;
    }
    LLVMInstructionRemoveFromParent(last);
  }
  if (places.count)
    qsort(places.items, places.count, sizeof *places.items, comesFirst);
  FX_EACH (place, places)
    LLVMInsertIntoBuilder(e->builder, place->instruction);
  fxArenaFree(&arena);
}
