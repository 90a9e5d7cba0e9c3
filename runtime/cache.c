#include "runtime/cache.h"

#include "runtime/hash.h"
#include "support/error.h"

#include <stdlib.h>

struct FxDerived {
  FxDerived *next;
  _Atomic size_t references;
  uint64_t identity; // A hash of where the sources lie.
  uint64_t version;  // A hash of what they hold, or for a frozen plan the count of refreshes.
  bool isKept;       // It entered a cache, and so has those two.
  size_t watchCount, valueCount;
  void **watches;
  FxSlot values[];
};

static _Atomic uint64_t refreshes;

void fxRefresh(void) { refreshes++; }

FxSlot fxDerivedValue(FxDerived *derived, size_t index) {
  FxSlot slot = derived->values[index];
  slot.holder = FX_HOLDS_DERIVED;
  slot.derived = derived;
  derived->references++;
  return slot;
}

void fxDerivedRelease(FxPlan *plan, FxDerived *derived) {
  if (--derived->references)
    return;
  for (size_t i = 0; i < derived->valueCount; i++)
    fxSlotClear(plan, &derived->values[i]);
  for (size_t i = 0; i < derived->watchCount; i++)
    plan->host->unwatch(derived->watches[i]);
  free(derived);
}

static void releaseAll(FxPlan *plan, FxDerived *list) {
  while (list) {
    FxDerived *next = list->next;
    fxDerivedRelease(plan, list);
    list = next;
  }
}

void fxCacheClear(FxPlan *plan, FxCache *cache) {
  if (cache)
    releaseAll(plan, cache->entries);
}

static void *sourceObject(const FxRecipe *recipe, size_t index) {
  return recipe->slots[recipe->sources[index]].object;
}

// Describes a source. Returns false for one that cannot be checked, which rules out caching.
static bool readSource(const FxPlan *plan, const FxRecipe *recipe, size_t index, FxTensor *tensor,
                       size_t *bytes) {
  FxError ignored;
  return plan->host->describe(sourceObject(recipe, index), false, tensor, &ignored) &&
         tensor->dtype != FX_FOREIGN && fxTensorSpan(tensor, bytes, &ignored);
}

static uint64_t identify(const FxPlan *plan, FxRecipe *recipe) {
  uint64_t hash = 0;
  for (size_t i = 0; i < recipe->sourceCount && !recipe->skipsCache; i++) {
    FxTensor tensor;
    size_t bytes = 0;
    recipe->skipsCache = !readSource(plan, recipe, i, &tensor, &bytes);
    if (recipe->skipsCache)
      break;
    recipe->hashedBytes += plan->isFrozen ? 0 : bytes;
    hash = fxHash((const void *)&tensor.data, sizeof tensor.data, hash);
    hash = fxHash(tensor.shape, tensor.rank * sizeof(int64_t), hash);
    hash = fxHash(tensor.strides, tensor.rank * sizeof(int64_t), hash);
  }
  return hash;
}

static uint64_t presentVersion(const FxPlan *plan, const FxRecipe *recipe) {
  if (plan->isFrozen)
    return refreshes;
  uint64_t hash = 0;
  for (size_t i = 0; i < recipe->sourceCount; i++) {
    FxTensor tensor;
    size_t bytes;
    // A constant that this run has checked already stands for what it was made of.
    const FxDerived *constant = recipe->slots[recipe->sources[i]].derived;
    if (constant && constant->isKept)
      hash = fxHash(&constant->version, sizeof constant->version, hash);
    else if (readSource(plan, recipe, i, &tensor, &bytes))
      hash = fxHashOnPool(plan->host, recipe->run, tensor.data, bytes, hash);
  }
  return hash;
}

static bool isAlive(const FxPlan *plan, const FxDerived *entry) {
  for (size_t i = 0; i < entry->watchCount; i++)
    if (!plan->host->isAlive(entry->watches[i]))
      return false;
  return true;
}

// New tensors may lie where dead ones did, so an entry counts only while its own are alive.
static FxDerived *find(FxPlan *plan, const FxCache *cache, uint64_t identity) {
  pthread_mutex_lock(&plan->caching);
  FxDerived *entry = cache->entries;
  while (entry && !(entry->identity == identity && isAlive(plan, entry)))
    entry = entry->next;
  if (entry)
    entry->references++;
  pthread_mutex_unlock(&plan->caching);
  return entry;
}

// Puts `fresh`, which may be null, in place of the entry for `identity`, and drops dead entries.
static void replace(FxPlan *plan, FxCache *cache, uint64_t identity, FxDerived *fresh) {
  FxDerived *dropped = nullptr;
  pthread_mutex_lock(&plan->caching);
  FxDerived **link = &cache->entries;
  while (*link) {
    FxDerived *entry = *link;
    if (entry->identity != identity && isAlive(plan, entry)) {
      link = &entry->next;
      continue;
    }
    *link = entry->next;
    entry->next = dropped;
    dropped = entry;
  }
  *link = fresh;
  pthread_mutex_unlock(&plan->caching);
  releaseAll(plan, dropped); // Outside the lock, since a release can run any code of the host.
}

static FxDerived *make(FxPlan *plan, FxRecipe *recipe, FxError *error) {
  FxDerived *derived = calloc(1, sizeof(FxDerived) + recipe->valueCount * sizeof(FxSlot) +
                                     recipe->sourceCount * sizeof(void *));
  if (!derived) {
    fxFail(error, FX_ERROR_MEMORY, "out of memory");
    return nullptr;
  }
  derived->references = 1;
  derived->valueCount = recipe->valueCount;
  derived->watches = (void **)(derived->values + recipe->valueCount);
  bool ok = recipe->make(recipe, derived->values, error);
  for (size_t i = 0; ok && !recipe->skipsCache && i < recipe->sourceCount; i++) {
    derived->watches[i] = plan->host->watch(sourceObject(recipe, i), error);
    ok = derived->watches[i];
    derived->watchCount += ok;
  }
  if (ok)
    return derived;
  fxDerivedRelease(plan, derived);
  return nullptr;
}

FxDerived *fxCacheGet(FxPlan *plan, FxCache *cache, FxRecipe *recipe, FxError *error) {
  uint64_t identity = identify(plan, recipe);
  FxDerived *known = recipe->skipsCache ? nullptr : find(plan, cache, identity);
  bool hasVersion = known || plan->isFrozen;
  uint64_t version = hasVersion ? presentVersion(plan, recipe) : 0;
  recipe->isReused = known && known->version == version;
  if (recipe->isReused)
    return known;
  if (known)
    fxDerivedRelease(plan, known);
  replace(plan, cache, identity, nullptr); // Frees memory that the new values may need.

  FxDerived *derived = make(plan, recipe, error);
  if (!derived || recipe->skipsCache)
    return derived;
  derived->identity = identity;
  derived->version = hasVersion ? version : presentVersion(plan, recipe);
  derived->isKept = true;
  derived->references++;
  replace(plan, cache, identity, derived);
  return derived;
}
