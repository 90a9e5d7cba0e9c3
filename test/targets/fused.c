// The compiler half of a device that has fused units and nothing else.
#include <fxmlir/target.h>

#include <stdio.h>
#include <string.h>

static const FxChain chains[] = {
    {"quantised_linear",
     (const char *const[]){"quantized_decomposed.dequantize_per_tensor", "aten.addmm", nullptr}},
    {"linear_relu", (const char *const[]){"aten.addmm", "aten.relu", nullptr}},
    {"sum_of_product", (const char *const[]){"aten.mm.default", "aten.add", nullptr}},
};
enum { CHAIN_COUNT = sizeof chains / sizeof *chains };

static const FxChain *listChains(void *, size_t *count) {
  *count = CHAIN_COUNT;
  return chains;
}

static const char *accepts(void *, const FxOp *op) {
  if (op->hintCount && strcmp(op->hints[0].name, "unfused") == 0)
    return "a hint says so";
  for (size_t i = 0; i < CHAIN_COUNT; i++)
    if (strcmp(op->name, chains[i].name) == 0)
      return nullptr;
  return "it has only fused units";
}

static bool compile(void *, const FxLaunch *launch, FxWriter *writer, FxError *error) {
  const char *text = launch->print(launch, "device", error);
  if (text)
    writer->write(writer, text, strlen(text) + 1);
  return text;
}

// With no hardware to load it on, the error shows what was compiled.
static void *load(void *, const void *bytes, size_t, FxError *error) {
  snprintf(error->message, sizeof error->message, "%s", (const char *)bytes);
  return nullptr;
}

static void unload(void *, void *) {}
static bool launch(void *, void *, const FxLaunchCall *, FxError *) { return false; }

const FxTarget *fxGetTarget() {
  static const FxTarget target = {
      FX_TARGET_VERSION,  sizeof(FxTarget),   "fused",
      .accepts = accepts, .compile = compile, .load = load,
      .unload = unload,   .launch = launch,   .chains = listChains,
  };
  return &target;
}
