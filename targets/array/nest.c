// The loops and expressions of a nest.
#include "targets/array/nest.h"

#include <string.h>

// The extents of the loops that walk one axis, from the outside in.
typedef struct ArrayPieces {
  FX_VECTOR(FxSize) extents;
  bool isSplit; // In this round.
} ArrayPieces;

ArrayNest *arrayNest(ArrayGraph *graph) {
  ArrayNest *nest = FX_NEW(graph->arena, ArrayNest, 1);
  nest->graph = graph;
  return nest;
}

FxSize arrayOpenAxis(ArrayNest *nest, ArrayLoops *loops, const void *owner, size_t axis,
                     FxSize extent) {
  FxArena *arena = nest->graph->arena;
  FxSize index = fxNumber(0);
  if (fxSizeIs(extent, 1))
    return index;
  uintptr_t key[] = {(uintptr_t)owner, axis};
  void **slot = fxMapSlotBytes(arena, &nest->pieces, key, sizeof key);
  ArrayPieces *pieces = *slot ? *slot : (*slot = FX_NEW(arena, ArrayPieces, 1));
  if (!pieces->extents.count)
    FX_PUSH(arena, pieces->extents, extent);
  pieces->isSplit = false;
  for (size_t i = 0; i < pieces->extents.count; i++) {
    FxSize length = pieces->extents.items[i], position = fxSizeIndex(&nest->graph->pool, length);
    ArrayLoop *loop = &nest->loops[nest->loopCount];
    *loop = (ArrayLoop){fxSizeAsAtom(position), length, 1ULL << nest->loopCount++, 1, 1, pieces, i};
    loops->items[loops->count++] = loop;
    index = fxSizeAdd(fxSizeMul(index, length), position);
  }
  return index;
}

void arrayNoteIndex(ArrayNest *nest, const FxSize *index, size_t rank) {
  for (size_t i = 0; i < rank; i++)
    FX_PUSH(nest->graph->arena, nest->noted, index[i]);
}

typedef struct Refinement {
  ArrayNest *nest;
  size_t splits;
} Refinement;

static void splitDividedLoop(const FxAtom *atom, void *data) {
  Refinement *refinement = data;
  ArrayNest *nest = refinement->nest;
  if (!atom->isIndexed || (atom->kind != FX_FLOOR_DIV && atom->kind != FX_MOD))
    return;
  for (size_t i = 0; i < nest->loopCount; i++) {
    const ArrayLoop *loop = &nest->loops[i];
    ArrayPieces *pieces = loop->axis;
    FxSize stride, inner, outer;
    if (pieces->isSplit || nest->loopCount + refinement->splits == arrayMostLoops ||
        !arrayStride(nest, atom->left, loop, &stride) || !fxSizeAtMost(fxNumber(0), stride) ||
        !fxSizeDivides(stride, atom->right, &inner) ||
        !fxSizeDivides(inner, loop->extent, &outer) || fxSizeIs(inner, 1) || fxSizeIs(outer, 1))
      continue;
    FX_PUSH(nest->graph->arena, pieces->extents, inner);
    FxSize *piece = &pieces->extents.items[loop->piece];
    memmove(piece + 2, piece + 1, (pieces->extents.count - loop->piece - 2) * sizeof *piece);
    piece[0] = outer;
    piece[1] = inner;
    pieces->isSplit = true;
    refinement->splits++;
  }
}

bool arrayRefine(ArrayNest *nest) {
  Refinement refinement = {nest};
  FX_EACH (expr, nest->exprs)
    fxSizeVisit((*expr)->size, splitDividedLoop, &refinement);
  FX_EACH (size, nest->noted)
    fxSizeVisit(*size, splitDividedLoop, &refinement);
  if (refinement.splits)
    *nest = (ArrayNest){nest->graph, nest->pieces};
  return refinement.splits;
}

typedef struct Usage {
  const ArrayNest *nest;
  ArrayLoopSet loops;
} Usage;

static void addUse(const FxAtom *atom, void *data) {
  Usage *usage = data;
  if (atom->kind != FX_SYMBOL || !atom->isIndexed)
    return;
  for (size_t i = 0; i < usage->nest->loopCount; i++)
    if (usage->nest->loops[i].atom == atom)
      usage->loops |= usage->nest->loops[i].bit;
  const ArrayExpr *bound = fxMapGet(&usage->nest->bindings, atom);
  usage->loops |= bound ? bound->uses : 0;
}

ArrayLoopSet arrayUses(const ArrayNest *nest, FxSize size) {
  Usage usage = {nest};
  fxSizeVisit(size, addUse, &usage);
  return usage.loops;
}

ArrayLoopSet arrayLoopSet(const ArrayLoops *loops) {
  ArrayLoopSet set = 0;
  for (size_t i = 0; i < loops->count; i++)
    set |= loops->items[i]->bit;
  return set;
}

bool arrayStride(const ArrayNest *nest, FxSize size, const ArrayLoop *loop, FxSize *stride) {
  FxSizePool *pool = &nest->graph->pool;
  FxSize index = fxSizeOfAtom(pool, loop->atom), part;
  *stride = fxNumber(0);
  FX_EACH_TERM (term, size) {
    FxSize whole = fxSizeOfTerm(pool, *term);
    if (!(arrayUses(nest, whole) & loop->bit))
      continue;
    if (!fxSizeDivides(index, whole, &part) || arrayUses(nest, part))
      return false;
    *stride = fxSizeAdd(*stride, part);
  }
  return true;
}

bool arrayIsContiguous(const ArrayNest *nest, FxSize size, const ArrayLoop *loop) {
  FxSize stride;
  return arrayStride(nest, size, loop, &stride) && fxSizeIs(stride, 1);
}

ArrayExpr *arrayExpr(ArrayNest *nest, ArrayExpr expr) {
  FxArena *arena = nest->graph->arena;
  int64_t key[16] = {expr.op,
                     expr.combine,
                     expr.dtype,
                     (int64_t)expr.uses,
                     expr.size.constant,
                     (intptr_t)expr.size.terms,
                     expr.limit.constant,
                     (intptr_t)expr.limit.terms,
                     expr.buffer,
                     expr.integer,
                     (intptr_t)expr.loops};
  memcpy(key + 11, &expr.real, sizeof expr.real);
  memcpy(key + 12, (const void *)expr.operands, sizeof expr.operands);
  void **slot = fxMapSlotBytes(arena, &nest->known, key, sizeof key);
  if (*slot)
    return *slot;

  expr.id = nest->exprs.count;
  expr.uses |= arrayUses(nest, expr.size);
  for (size_t i = 0; i < FX_COUNT(expr.operands); i++)
    expr.uses |= expr.operands[i] ? expr.operands[i]->uses : 0;
  if (expr.loops)
    expr.uses &= ~arrayLoopSet(expr.loops);
  *slot = fxArenaCopy(arena, &expr, sizeof expr);
  FX_PUSH(arena, nest->exprs, (ArrayExpr *)*slot);
  return *slot;
}

ArrayExpr *arrayApply(ArrayNest *nest, ArrayOpcode op, ArrayExpr *a, ArrayExpr *b) {
  return arrayExpr(nest, (ArrayExpr){op, .dtype = a->dtype, .operands = {a, b}});
}

ArrayExpr *arraySelect(ArrayNest *nest, ArrayExpr *condition, ArrayExpr *a, ArrayExpr *b) {
  return arrayExpr(nest,
                   (ArrayExpr){ARRAY_SELECT, .dtype = a->dtype, .operands = {condition, a, b}});
}

ArrayExpr *arrayConvert(ArrayNest *nest, ArrayExpr *x, FxDtype dtype) {
  return x->dtype == dtype
             ? x
             : arrayExpr(nest, (ArrayExpr){ARRAY_CAST, .dtype = dtype, .operands = {x}});
}

FxSize arrayOffset(const ArrayTensor *tensor, const FxSize *index) {
  FxSize offset = tensor->offset;
  for (size_t i = 0; i < tensor->rank; i++)
    offset = fxSizeAdd(offset, fxSizeMul(index[i], tensor->strides[i]));
  return fxSizeRecombine(offset);
}

ArrayExpr *arrayLoad(ArrayNest *nest, const ArrayTensor *tensor, const FxSize *index,
                     ArrayExpr *guard) {
  return arrayExpr(nest, (ArrayExpr){ARRAY_LOAD, .dtype = tensor->dtype, .operands = {guard},
                                     .size = arrayOffset(tensor, index), .buffer = tensor->buffer});
}

ArrayExpr *arrayStore(ArrayNest *nest, const ArrayTensor *tensor, const FxSize *index,
                      ArrayExpr *value, ArrayExpr *guard) {
  return arrayExpr(nest,
                   (ArrayExpr){ARRAY_STORE, .dtype = tensor->dtype, .operands = {value, guard},
                               .size = arrayOffset(tensor, index), .buffer = tensor->buffer});
}
