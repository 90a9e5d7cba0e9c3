// A flat graph as arrays: its ops in order, the values between them, and the storage that values
// share. Passes keep what they learn in arrays of their own, by `index`. A flow describes the graph
// as it was when it was read.
#pragma once

#include "dialect/call.h"

typedef enum FxSide {
  FX_SIDE_HOST,
  FX_SIDE_DEVICE,   // A lowered or claimed call, or a compute op.
  FX_SIDE_FLOATING, // A view or size arithmetic, which is computed where it is needed.
  FX_SIDE_EARLY,    // An `fx.get_attr` or a constant, which is there before all else.
} FxSide;

typedef enum FxEffect {
  FX_EFFECT_NONE,
  FX_EFFECT_RANDOM,
  FX_EFFECT_ORDERED,
  FX_EFFECT_BARRIER,
} FxEffect;

// What a value shares with its views.
typedef struct FxStorage {
  struct FxFlowValue *root;    // The first value to have it. Its index is the storage's too.
  struct FxFlowNode *lastUser; // The graph's output aside.
  uint32_t writerCount;
  uint32_t outputCount : 30; // How many different values of it the graph returns.
  bool isWeight : 1;
  bool isShared : 1; // By several arguments or `fx.get_attr`s.
} FxStorage;

typedef struct FxFlowValue {
  MlirValue value;
  MlirType type;
  struct FxFlowNode *producer; // Null for an argument.
  struct FxFlowValue *viewed;  // The operand that it is a view of, or null.
  FxStorage *storage;
  uint32_t index;
  uint32_t useCount : 31; // The graph's output aside.
  bool isOutput : 1;
} FxFlowValue;

typedef struct FxFlowNode {
  MlirOperation op;
  struct {
    FxFlowValue **items;
    size_t count;
  } inputs;
  struct {
    FxFlowValue *items;
    size_t count;
  } results;
  MlirAttribute writes;  // `fx.writes`, or null if that is empty.
  MlirAttribute lowered; // `fx.lowered`
  uint32_t index;
  FxSide side : 4;
  FxEffect effect : 4;
  FxPlacement placement : 4;
  bool isCall : 1;
  uint8_t repeats; // For a floating view, how many calls a launch repeats to get it. Otherwise 0.
} FxFlowNode;

typedef struct FxFlow {
  struct {
    FxFlowNode *items;
    size_t count;
  } nodes;
  struct {
    FxFlowValue *items;
    size_t count;
  } arguments;
  FxFlowNode output;
  size_t valueCount;
} FxFlow;

FxFlow fxReadFlow(FxArena *arena, MlirOperation graph);

// Loops over the nodes of a flow, from the last.
#define FX_EACH_BACKWARD(node, flow)                                                               \
  for (FxFlowNode *node = (flow).nodes.items + (flow).nodes.count;                                 \
       node != (flow).nodes.items && (node--, true);)

static inline bool fxIsOn(const FxFlowNode *node, FxSide side) {
  return node && node->side == side;
}
static inline bool fxIsGetAttr(const FxFlowNode *node) {
  return node->side == FX_SIDE_EARLY && !node->isCall;
}
static inline bool fxIsPure(const FxFlowNode *node) { return !node->effect && !node->writes.ptr; }
// Null past the last operand that `node` writes.
FxFlowValue *fxWrittenInput(const FxFlowNode *node, size_t index);
// Whether `node` is pure and gives only views.
bool fxIsViewNode(const FxFlowNode *node);
// The value whose elements a launch reads for `value`: itself, or what floating views it is of.
FxFlowValue *fxSourceOf(FxFlowValue *value);

static inline bool fxIsTensor(const FxFlowValue *value) { return mlirTypeIsATensor(value->type); }

// Puts the call on the device, as the graph that `lowered` names.
void fxSetLowered(FxFlowNode *node, MlirAttribute lowered);
// Takes the call off the device, if it was there. A reason that it already has stands.
void fxKeepOnHost(FxFlowNode *node, const char *reason);
