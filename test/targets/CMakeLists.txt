# The example target, and those that only tests use.
add_library(tiny MODULE ${PROJECT_SOURCE_DIR}/examples/targets/tiny.c)
add_library(probe MODULE probe.c)
add_library(fused MODULE fused.c)
foreach(target tiny probe fused)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/capi)
  target_link_libraries(${target} PRIVATE m)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test)
endforeach()
