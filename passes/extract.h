// Moves a run of ops into a block of its own, for an op that will stand in for them.
#pragma once

#include "dialect/ir.h"

typedef struct FxExtraction {
  MlirBlock body;      // It has an argument for each input, and no terminator yet.
  FxValues inputs;     // In the order of first use, with the weights last.
  FxValues results;    // The values in `body` that are used outside it.
  MlirOperation place; // The op that followed the last one.
} FxExtraction;

// `ops` are in their order in one block, and no op between them uses their results.
FxExtraction fxExtract(FxArena *arena, FxOperations ops);
// Inserts `op`, which is detached, in the place of the ops, and gives it the outside uses.
void fxReplaceExtracted(const FxExtraction *extraction, MlirOperation op);
