// The format's version, and limits far above real use. Past one, IR gets a quick refusal.
#pragma once

#include <stddef.h>

constexpr unsigned fxFormatVersion = 1;

constexpr int fxMaxRank = 64;
// Of lists in arguments, of bodies in bodies, and of brackets and regions in text.
constexpr int fxMaxNesting = 256;
// The ops of one program, with its modules inlined.
constexpr long fxMaxOps = 4'000'000;
// Of the text that one alias takes from others.
constexpr size_t fxMaxAliasBytes = 1 << 20;

// Not a limit on IR: how far passes follow a chain of views before they treat one as a tensor.
constexpr int fxMaxViewChain = 32;
