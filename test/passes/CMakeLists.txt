# A target that states costs, and a plugin of passes.
foreach(library costly plugin)
  add_library(${library} MODULE Inputs/${library}.c)
  target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/capi)
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test)
endforeach()
target_link_libraries(costly PRIVATE m)
target_include_directories(plugin SYSTEM PRIVATE ${MLIR_INCLUDE_DIRS})
target_link_libraries(plugin PRIVATE Fxmlir)
