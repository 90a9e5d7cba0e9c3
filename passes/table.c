// Every pass, and the order of the pipeline.
#include "passes/pass.h"

#include <string.h>

static const FxPass passes[] = {
    {"fx-flatten", "Dissolve fx.annotate regions into attributes of their calls",
     .runOnModule = fxFlattenRegions},
    {"fx-annotate", "Annotate for the host what the host patterns match",
     .runOnModule = fxAnnotate},
    {"fx-preserve", "Gather each preserved module into an fx.call_module", fxPreserve},
    {"fx-regions", "Gather equally annotated calls into fx.annotate regions", fxRegions},
    {"fx-user-passes", "Load the plugins and run the passes that the options name",
     .runOnModule = fxUserPasses},
    {"fx-inline", "Inline the modules that the target does not claim", fxInline},
    {"fx-claim", "Offer chains and calls to the target whole", fxClaim},
    {"fx-place", "Give a reason to each call that must stay on the host", fxPlace},
    {"fx-lower", "Lower each call to device ops, or give it a reason", fxLower},
    {"fx-constants", "Mark the calls that are worth running only once", fxConstants},
    {"fx-partition", "Order the calls so that they form the fewest launches", fxPartition},
    {"fx-islands", "Return to the host what does not pay for its launch", fxIslands},
    {"fx-explain", "Report the reasons as remarks, or as errors under strict", fxExplain},
    {"fx-outline", "Make launches, host calls and transfers", fxOutline},
    {"convert-device-to-linalg", "Rewrite programs in upstream dialects",
     .runOnModule = fxConvertToLinalg, .makesUpstreamOps = true},
};

static const struct {
  const char *pass;
  bool isForUsers; // It runs only if `fxShowsUsers`.
} pipeline[] = {
    {"fx-annotate"},  {"fx-preserve"}, {"fx-regions", true}, {"fx-user-passes", true},
    {"fx-inline"},    {"fx-claim"},    {"fx-lower"},         {"fx-constants"},
    {"fx-partition"}, {"fx-islands"},  {"fx-explain"},       {"fx-outline"},
};

const FxPass *fxPassAt(size_t index) { return index < FX_COUNT(passes) ? &passes[index] : nullptr; }

const FxPass *fxFindPass(const char *name) {
  for (size_t i = 0; i < FX_COUNT(passes); i++)
    if (!strcmp(passes[i].name, name))
      return &passes[i];
  return nullptr;
}

const FxPass *fxPipelineStage(const FxPassOptions *options, size_t index) {
  for (size_t i = 0; i < FX_COUNT(pipeline); i++)
    if ((fxShowsUsers(options) || !pipeline[i].isForUsers) && index-- == 0)
      return fxFindPass(pipeline[i].pass);
  return nullptr;
}
