// The state of one run, and the steps that work on it.
#pragma once

#include "runtime/slot.h"

typedef struct FxFrame {
  FxPlan *plan;
  const FxRun *run;
  FxSlot *slots;
  int64_t *symbols;
  void **scratch;
  FxEvent *event; // Of the present step. Never null.
  FxError *error;
} FxFrame;

// A steady clock, in seconds.
double fxNow(void);

// Describes the host tensor in `slot`, which must have the dtype and shape of `layout`. `expected`
// receives that layout in numbers.
bool fxFrameRead(const FxFrame *frame, size_t slot, const FxLayout *layout, bool willWrite,
                 FxResolved *expected, FxTensor *actual);
// Waits for a device with its own memory, whether or not the work `wasQueued` in full, and returns
// whether all went well. `action` names the work in an error.
bool fxFrameWait(const FxFrame *frame, bool wasQueued, const char *action);

bool fxRunCall(FxFrame *frame, const FxCallStep *step);
bool fxRunToDevice(FxFrame *frame, const FxToDeviceStep *step);
bool fxRunLaunch(FxFrame *frame, const FxLaunchStep *step);
bool fxRunToHost(FxFrame *frame, const FxToHostStep *step);
