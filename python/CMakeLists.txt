# A wheel gets the module by installing it. The checkout's own build/ writes it beside the Python
# sources, and any other build folder leaves it out, so that it cannot replace that one.
if(NOT SKBUILD AND NOT PROJECT_BINARY_DIR PATH_EQUAL "${PROJECT_SOURCE_DIR}/build")
  return()
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.SABIModule)
if(NOT Python_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "fxmlir needs Python's headers: sudo apt-get install python3-dev")
  endif()
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(_native MODULE USE_SABI 3.11 WITH_SOABI ${sources})
target_compile_definitions(_native PRIVATE PY_SSIZE_T_CLEAN MLIR_PREFIX="${MLIR_INSTALL_PREFIX}")
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(_native PRIVATE Fxmlir FxMlir ${CMAKE_DL_LIBS})
set_target_properties(_native PROPERTIES C_VISIBILITY_PRESET hidden)

if(SKBUILD)
  set_target_properties(_native PROPERTIES
    INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _native DESTINATION .)
else()
  set_target_properties(_native PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/fxmlir)
endif()
