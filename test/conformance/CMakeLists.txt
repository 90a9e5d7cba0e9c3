add_library(faulty MODULE faulty.c)
target_link_libraries(faulty PRIVATE FxCpu FxSupport)
add_library(faulty_probe MODULE faulty.c)
target_compile_definitions(faulty_probe PRIVATE PROBE="$<TARGET_FILE:probe>")
target_link_libraries(faulty_probe PRIVATE FxSupport ${CMAKE_DL_LIBS})
set_target_properties(faulty faulty_probe PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test)
