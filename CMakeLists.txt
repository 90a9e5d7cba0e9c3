cmake_minimum_required(VERSION 4.4)
project(fxmlir VERSION 0.1.0 LANGUAGES C CXX)

# Clang is allowed because libFuzzer needs it.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "fxmlir needs GCC 16, but ${CMAKE_C_COMPILER} is ${CMAKE_C_COMPILER_VERSION}")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo" FORCE)
endif()
foreach(language C CXX)
  set(CMAKE_${language}_STANDARD 23)
  set(CMAKE_${language}_STANDARD_REQUIRED ON)
  set(CMAKE_${language}_EXTENSIONS OFF)
endforeach()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)
add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)

set(FX_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(FX_SANITIZE)
  # MLIR's inline allocators would poison memory that its library then reads, so only a fuzzer,
  # which needs the parser's coverage, instruments the C++.
  set(isInstrumented $<OR:$<COMPILE_LANGUAGE:C>,$<CXX_COMPILER_ID:Clang>>)
  add_compile_options("$<${isInstrumented}:-fsanitize=${FX_SANITIZE};-fno-sanitize-recover=all;-g>")
  add_link_options(-fsanitize=${FX_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/Mlir.cmake)
enable_testing()

foreach(folder support dialect targets passes runtime capi tools python test bench)
  add_subdirectory(${folder})
endforeach()
include(cmake/Install.cmake)
