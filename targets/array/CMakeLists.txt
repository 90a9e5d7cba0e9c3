file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(FxArray STATIC ${sources})
target_link_libraries(FxArray PRIVATE FxSupport m)
set_target_properties(FxArray PROPERTIES C_VISIBILITY_PRESET hidden)
