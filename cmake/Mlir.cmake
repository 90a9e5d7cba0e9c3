# Finds MLIR 22, and defines the target FxMlir, which links it, and the function fx_tablegen.

find_package(MLIR 22.1 CONFIG QUIET HINTS /usr/lib/llvm-22)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "fxmlir needs MLIR 22. On Debian or Ubuntu:\n"
    "  sudo apt-get install libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools\n"
    "Elsewhere, set MLIR_DIR to the folder that holds MLIRConfig.cmake.")
endif()

add_library(FxMlir INTERFACE)
target_include_directories(FxMlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
# libMLIR does not export the C API. Its archives are linked as files: as targets they would bring
# a second, static copy of MLIR's core.
foreach(part Arith ControlFlow Func Linalg Math SCF Tensor IR)
  target_link_libraries(FxMlir INTERFACE $<TARGET_FILE:MLIRCAPI${part}>)
endforeach()
target_link_libraries(FxMlir INTERFACE MLIR LLVM)

get_target_property(archive MLIRFuncDialect LOCATION)
file(STRINGS ${archive} builtByClang REGEX "IsTerminator<Empty>" LIMIT_COUNT 1)
if(builtByClang AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(FxMlir INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:--include=${PROJECT_SOURCE_DIR}/dialect/TraitIds.h>")
endif()

# Generates `output` in the current binary folder from `input`. The other arguments are flags.
function(fx_tablegen output input)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
  # TableGen's own list of dependencies does not escape spaces.
  file(GLOB descriptions CONFIGURE_DEPENDS *.td)
  add_custom_command(OUTPUT ${path}
    COMMAND mlir-tblgen ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}
      ${CMAKE_CURRENT_SOURCE_DIR}/${input} -o ${path}
    # TableGen allows no dot in a name, so `fx_id` stands for the attribute `fx.id`.
    COMMAND sed -i -E [[s/("|<code>)fx_/\1fx./g]] ${path}
    DEPENDS ${descriptions} mlir-tblgen
    VERBATIM)
endfunction()
