# Built only with Clang, for its libFuzzer. test/fuzz/run does that.
if(FX_SANITIZE MATCHES fuzzer-no-link)
  foreach(subject parser verifiers passes)
    add_executable(fuzz-${subject} ${subject}.c mutate.c)
    target_link_libraries(fuzz-${subject} PRIVATE FxPasses FxRuntime)
    target_link_options(fuzz-${subject} PRIVATE -fsanitize=fuzzer)
  endforeach()
else()
  # Keeps the sources compiling, and known to the linter.
  add_library(fuzzers OBJECT parser.c verifiers.c passes.c mutate.c)
  target_link_libraries(fuzzers PRIVATE FxPasses)
endif()
