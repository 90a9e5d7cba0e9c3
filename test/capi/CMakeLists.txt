file(GLOB tests CONFIGURE_DEPENDS *.c)
foreach(source ${tests})
  cmake_path(GET source STEM name)
  add_executable(test-capi-${name} ${source})
  target_link_libraries(test-capi-${name} PRIVATE Fxmlir m ${CMAKE_DL_LIBS})
  target_compile_definitions(test-capi-${name} PRIVATE
    TINY="$<TARGET_FILE:tiny>" PROBE="$<TARGET_FILE:probe>" NO_TARGET="$<TARGET_FILE:Fxmlir>")
  add_dependencies(test-capi-${name} tiny probe)
  add_test(NAME capi-${name} COMMAND test-capi-${name})
  # Some allocations are meant to fail.
  set_tests_properties(capi-${name} PROPERTIES
    ENVIRONMENT "ASAN_OPTIONS=allocator_may_return_null=1;TSAN_OPTIONS=allocator_may_return_null=1")
endforeach()
