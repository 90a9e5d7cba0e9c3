find_library(XXHASH_LIBRARY xxhash REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(FxSupport STATIC ${sources})
target_include_directories(FxSupport PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/capi)
target_link_libraries(FxSupport PUBLIC ${XXHASH_LIBRARY})
