add_executable(time-passes time_passes.c)
target_include_directories(time-passes PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(time-passes SYSTEM PRIVATE ${MLIR_INCLUDE_DIRS})
target_link_libraries(time-passes PRIVATE Fxmlir)
