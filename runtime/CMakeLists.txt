file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(FxRuntime STATIC ${sources})
target_link_libraries(FxRuntime PUBLIC FxSupport FxTargets)
