find_program(LIT NAMES lit-${LLVM_VERSION_MAJOR} lit HINTS ${LLVM_TOOLS_BINARY_DIR})
add_test(NAME lit
  COMMAND ${LIT} -sv ${CMAKE_CURRENT_SOURCE_DIR}
    -Dbuild=${PROJECT_BINARY_DIR} -Dllvm=${LLVM_TOOLS_BINARY_DIR} -Dsanitize=${FX_SANITIZE})

# The target op-docs brings these up to date.
foreach(page fx-ops.md device-ops.md)
  add_test(NAME ${page}
    COMMAND diff ${PROJECT_BINARY_DIR}/dialect/${page} ${PROJECT_SOURCE_DIR}/docs/${page})
endforeach()

add_executable(test-size support/size.c)
target_link_libraries(test-size PRIVATE FxSupport)
add_test(NAME size COMMAND test-size)

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder ${folders})
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
