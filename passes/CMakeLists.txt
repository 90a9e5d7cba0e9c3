file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.cpp)
add_library(FxPasses STATIC ${sources})
target_link_libraries(FxPasses PUBLIC FxDialect FxTargets)
