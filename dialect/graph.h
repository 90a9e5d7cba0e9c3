// Finds and makes the graphs of a module.
#pragma once

#include "dialect/ir.h"
#include "support/map.h"

// The graphs of a module by name. It is kept up to date only by `fxAddGraph`.
typedef struct FxGraphs {
  FxArena *arena;
  MlirOperation module;
  FxMap byName; // Keyed by the address of the name, which MLIR keeps unique.
  FX_VECTOR(struct FxGraphEntry *) entries;
  FxMap nextNumber; // By prefix.
} FxGraphs;

FxGraphs fxIndexGraphs(FxArena *arena, MlirOperation module);
// Whether `op` is a public graph.
bool fxIsProgram(MlirOperation op);
// Whether a graph is made of launches, host calls and transfers.
bool fxIsOutlined(MlirOperation graph);
const char *fxGraphName(MlirOperation graph);
MlirAttribute fxGraphReference(MlirOperation graph);
// Null for a null `reference`.
MlirOperation fxFindGraph(const FxGraphs *graphs, MlirAttribute reference);
// The graph that `op`'s attribute of that name refers to, or null.
static inline MlirOperation fxReferencedGraph(const FxGraphs *graphs, MlirOperation op,
                                              const char *attribute) {
  return fxFindGraph(graphs, fxAttribute(op, attribute));
}

// Makes a private graph of `body`, which ends here with an output of `results`. The graph is named
// `prefix`, an underscore and a number. Each argument takes the layout of the value in `like`, and
// is a weight if that is.
MlirOperation fxAddGraph(FxGraphs *graphs, FxArena *scratch, const char *prefix,
                         MlirLocation location, MlirBlock body, FxValues like, FxValues results);
// Returns a detached `fx.call_module` whose body is `graph`, and whose results have the layouts
// that they have there. `path` and `className` are strings.
MlirOperation fxCreateModuleCall(FxArena *arena, MlirAttribute path, MlirAttribute className,
                                 MlirOperation graph, FxValues operands);
// Erases the private graphs that no program refers to, even indirectly. This ends the use of
// `graphs`.
void fxEraseUnusedGraphs(FxGraphs *graphs);
