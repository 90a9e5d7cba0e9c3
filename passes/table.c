// Every pass, and the order of the pipeline.
#include "passes/pass.h"

#include <string.h>

static const FxPass passes[] = {
    {"fx-flatten", "Dissolve fx.annotate regions into attributes of their calls", .runOnModule = fxFlatten},
};

static const struct {
  const char *pass;
  bool isForUsers; // Needed only if a user's pass or a dump will look at the result.
} pipeline[] = {
    {"fx-flatten"},
};

const FxPass *fxPassAt(size_t index) { return index < FX_COUNT(passes) ? &passes[index] : nullptr; }

const FxPass *fxFindPass(const char *name) {
  for (size_t i = 0; i < FX_COUNT(passes); i++)
    if (!strcmp(passes[i].name, name))
      return &passes[i];
  return nullptr;
}

const FxPass *fxPipelineStage(const FxPassOptions *options, size_t index) {
  bool hasUsers = fxIsGiven(options->passes) || options->plugins.count || fxIsGiven(options->dump);
  for (size_t i = 0; i < FX_COUNT(pipeline); i++)
    if ((hasUsers || !pipeline[i].isForUsers) && index-- == 0)
      return fxFindPass(pipeline[i].pass);
  return nullptr;
}
