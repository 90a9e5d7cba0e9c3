// Lays the loops of a nest over work items, and puts each expression in the outermost scope that
// has its indices.
//
// The parallel loops that every reduction depends on make the grid; the others run inside a work
// item, so a softmax finds its sum once a row. On a GPU a whole work group takes such a row.
#include "targets/opencl/kernel.h"

#include <inttypes.h>

// A shorter reduction is not worth a work group's barriers.
static constexpr double shortestSharedRow = 32;
static constexpr int64_t longestPlainSum = 256;

[[gnu::format(printf, 2, 3)]] static void line(OclPrinter *printer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = fxArenaFormatList(printer->arena, format, arguments);
  va_end(arguments);
  fxTextFormat(printer->arena, &printer->body, "%*s%s\n", 2 * printer->depth + 2, "", text);
}

static FxSize positions(const ArrayLoops *loops) {
  FxSize count = fxNumber(1);
  for (size_t i = 0; i < loops->count; i++)
    count = fxSizeMul(count, loops->items[i]->extent);
  return count;
}

static const char *indexName(OclPrinter *printer, const ArrayLoop *loop) {
  return fxMapGet(&printer->atomNames, loop->atom);
}

// Defines the indices of `loops` from their flattened position.
static void unflatten(OclPrinter *printer, const ArrayLoops *loops, const char *position) {
  for (size_t i = loops->count; i--;) {
    const char *extent = oclSize(printer, loops->items[i]->extent);
    line(printer, "long %s = %s;", indexName(printer, loops->items[i]),
         i ? OCL_TEXT(printer, "%s %% %s", position, extent) : position);
    position = OCL_TEXT(printer, "%s / %s", position, extent);
  }
}

static void printExpressions(OclPrinter *printer, const ArrayExpr *end);

// Opens `loops`, and prints what comes before `user` inside them. If they are shared, each work
// item of a group takes its own positions. Returns the depth at which to close them.
static int openLoops(OclPrinter *printer, const ArrayLoops *loops, const ArrayExpr *user,
                     bool areShared) {
  int depth = printer->depth;
  if (areShared) {
    line(printer, "for (ulong at = lane; at < %s; at += %" PRId64 ") {",
         oclSize(printer, positions(loops)), printer->kernel.groupSize);
    printer->depth++;
    unflatten(printer, loops, "at");
    printer->open |= arrayLoopSet(loops);
    printExpressions(printer, user);
  }
  for (size_t i = 0; !areShared && i < loops->count; i++) {
    const char *index = indexName(printer, loops->items[i]);
    line(printer, "for (long %s = 0; %s < %s; %s++) {", index, index,
         oclSize(printer, loops->items[i]->extent), index);
    printer->depth++;
    printer->open |= loops->items[i]->bit;
    printExpressions(printer, user);
  }
  return depth;
}

static void closeLoops(OclPrinter *printer, const ArrayLoops *loops, int depth) {
  while (printer->depth > depth) {
    printer->depth--;
    line(printer, "}");
  }
  printer->open &= ~arrayLoopSet(loops);
}

// A long sum in one variable would drift by far more than eager's, so it carries its error along.
static bool isCompensated(const ArrayExpr *expr, const ArrayLoops *loops) {
  FxSize count = positions(loops);
  return expr->combine == ARRAY_ADD && expr->operands[0]->dtype == FX_F32 &&
         (count.terms || count.constant > longestPlainSum);
}

static const char *startTotal(OclPrinter *printer, const ArrayExpr *expr, const ArrayLoops *loops) {
  FxDtype dtype = expr->operands[0]->dtype;
  ArrayNode identity = arrayIdentity(expr->combine, dtype);
  const char *total = oclName(printer, expr);
  line(printer, "%s %s = %s;", oclType(dtype), total,
       oclConstant(printer, dtype, identity.integer, identity.real));
  if (isCompensated(expr, loops))
    line(printer, "float %se = 0;", total);
  return total;
}

static void combineInto(OclPrinter *printer, const ArrayExpr *expr, const char *total,
                        const char *value) {
  line(printer, "%s = %s;", total,
       oclApply(printer, expr->combine, expr->operands[0]->dtype, total, value));
}

static void addToTotal(OclPrinter *printer, const ArrayExpr *expr, const ArrayLoops *loops) {
  const char *total = oclName(printer, expr), *value = oclName(printer, expr->operands[0]);
  if (!isCompensated(expr, loops)) {
    combineInto(printer, expr, total, value);
    return;
  }
  line(printer, "float term = %s - %se, sum = %s + term;", value, total, total);
  line(printer, "%se = isfinite(sum) ? sum - %s - term : 0;", total, total);
  line(printer, "%s = sum;", total);
}

// Gives each work item of a group the combination of all their totals.
static void shareTotal(OclPrinter *printer, const ArrayExpr *expr, const char *total) {
  int64_t size = printer->kernel.groupSize;
  line(printer, "local %s %ss[%" PRId64 "];", oclType(expr->dtype), total, size);
  line(printer, "%ss[lane] = %s;", total, total);
  line(printer, "for (int apart = %" PRId64 "; apart; apart /= 2) {", size / 2);
  printer->depth++;
  line(printer, "barrier(CLK_LOCAL_MEM_FENCE);");
  line(printer, "if (lane < apart)");
  combineInto(printer, expr, OCL_TEXT(printer, "%ss[lane]", total),
              OCL_TEXT(printer, "%ss[lane + apart]", total));
  printer->depth--;
  line(printer, "}");
  line(printer, "barrier(CLK_LOCAL_MEM_FENCE);");
  line(printer, "%s = %ss[0];", total, total);
}

static void printReduction(OclPrinter *printer, const ArrayExpr *expr) {
  bool isShared = printer->sharesRows && !printer->depth;
  const char *total = startTotal(printer, expr, expr->loops);
  int depth = openLoops(printer, expr->loops, expr, isShared);
  addToTotal(printer, expr, expr->loops);
  closeLoops(printer, expr->loops, depth);
  if (isShared)
    shareTotal(printer, expr, total);
}

static void printExpressions(OclPrinter *printer, const ArrayExpr *end) {
  for (size_t id = 0; id < end->id; id++) {
    const ArrayExpr *expr = printer->nest->exprs.items[id];
    if (printer->isPrinted[id] || expr->uses & ~printer->open)
      continue;
    printer->isPrinted[id] = true;
    if (expr->op == ARRAY_REDUCE) {
      printReduction(printer, expr);
      continue;
    }
    const char *fault = oclFault(printer, expr);
    if (fault)
      line(printer, "%s;", fault);
    line(printer, "%s v%zu = %s;", oclType(expr->dtype), id, oclValue(printer, expr));
  }
}

static void printStore(OclPrinter *printer, const ArrayLoops *loops, bool isScan) {
  const ArrayExpr *root = printer->nest->root, *guard = root->operands[1];
  const char *value = oclName(printer, root->operands[0]);
  const char *total = isScan ? startTotal(printer, root, loops) : oclName(printer, root);
  int depth = openLoops(printer, loops, root, printer->sharesRows);
  line(printer, "if (%s) {", guard ? oclName(printer, guard) : "true");
  printer->depth++;
  if (isScan) {
    addToTotal(printer, root, loops);
    total = oclCast(printer, root->operands[0]->dtype, root->dtype, total);
  } else if (root->combine != ARRAY_SELECT) {
    line(printer, "%s %s = %s;", oclType(root->dtype), total, oclRead(printer, root));
    combineInto(printer, root, total, value);
  }
  line(printer, "%s;", oclWrite(printer, root, root->combine == ARRAY_SELECT ? value : total));
  closeLoops(printer, loops, depth);
}

// A work group runs along the innermost loops of the grid, so that its items touch neighbours and
// the other indices are the same for all. Returns the number of groups.
static FxSize printGrid(OclPrinter *printer, ArrayLoops grid, int64_t mostItems) {
  ArrayLoops near = {};
  size_t count = grid.count;
  for (double items = 1; grid.count && items < (double)mostItems;)
    items *= arrayEstimate(grid.items[--grid.count]->extent);
  for (size_t i = grid.count; i < count; i++)
    near.items[near.count++] = grid.items[i];

  FxSize items = positions(&near);
  int64_t size = !items.terms && items.constant < mostItems ? items.constant : mostItems;
  FxSize groups = fxSizeCeilDiv(items, size);
  const char *groupsText = oclSize(printer, groups);
  line(printer, "ulong group = get_group_id(0), lane = get_local_id(0);");
  if (near.count)
    line(printer, "ulong item = group %% %s * %" PRId64 " + lane;", groupsText, size);
  if (!fxSizeEqual(fxSizeMul(groups, fxNumber(size)), items))
    line(printer, "if (item >= %s) return;", oclSize(printer, items));
  unflatten(printer, &near, "item");
  unflatten(printer, &grid, OCL_TEXT(printer, "group / %s", groupsText));
  if (!printer->sharesRows)
    printer->kernel.groupSize = size;
  return fxSizeMul(groups, positions(&grid));
}

static void nameLoops(OclPrinter *printer) {
  const ArrayNest *nest = printer->nest;
  for (size_t i = 0; i < nest->loopCount; i++)
    *fxMapSlot(printer->arena, &printer->atomNames, nest->loops[i].atom) =
        nest->loops[i].bit & nest->merged ? "0" : OCL_TEXT(printer, "i%zu", i);
}

OclKernel oclPrintKernel(ArrayNest *nest, bool isScan, OclFeatures features) {
  FxArena *arena = nest->graph->arena;
  arraySortLoops(nest, &nest->groups[oclParallel]);
  arrayMergeLoops(nest);
  OclPrinter printer = {arena,
                        nest,
                        {.groupSize = features.groupSize},
                        .isPrinted = FX_NEW(arena, bool, nest->exprs.count)};
  nameLoops(&printer);

  ArrayLoopSet outer = ~(ArrayLoopSet)0;
  bool hasRows = false;
  FX_EACH (expr, nest->exprs)
    if ((*expr)->op == ARRAY_REDUCE) {
      outer &= (*expr)->uses;
      hasRows |= arrayEstimate(positions((*expr)->loops)) >= shortestSharedRow;
    }
  ArrayLoops grid = {}, inside = nest->groups[oclOrdered];
  printer.sharesRows = features.sharesRows && hasRows && !inside.count;
  for (size_t i = 0; i < nest->groups[oclParallel].count; i++) {
    ArrayLoop *loop = nest->groups[oclParallel].items[i];
    ArrayLoops *loops = loop->bit & outer ? &grid : &inside;
    loops->items[loops->count++] = loop;
  }

  // A kernel may assume that it has something to store.
  FxSize hasWork = fxSizeMin(positions(&inside), fxNumber(1));
  FX_PUSH(arena, printer.kernel.sizes, hasWork);
  bool takesOneRow = printer.sharesRows || (hasRows && !features.sharesRows);
  FxSize groups = printGrid(&printer, grid, takesOneRow ? 1 : features.groupSize);
  printer.kernel.sizes.items[0] = fxSizeMul(groups, hasWork);
  printer.open = nest->merged | arrayLoopSet(&grid);
  printExpressions(&printer, nest->root);
  printStore(&printer, &inside, isScan);

  for (size_t i = 1; i < printer.kernel.sizes.count; i++)
    fxTextFormat(arena, &printer.parameters, ", long n%zu", i);
  printer.kernel.text =
      OCL_TEXT(&printer, "(%s) {\n%s}\n", printer.parameters.items + 2, printer.body.items);
  return printer.kernel;
}
