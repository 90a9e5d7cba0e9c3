# `cmake --install`: the library, the tools, the headers, and a package for `find_package(fxmlir)`.

include(CMakePackageConfigHelpers)

# What a target needs: one header, and nothing to link.
add_library(FxTargetInterface INTERFACE)
target_include_directories(FxTargetInterface INTERFACE
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(FxTargetInterface PROPERTIES EXPORT_NAME target)
set_target_properties(Fxmlir PROPERTIES EXPORT_NAME fxmlir)

set(binaries Fxmlir FxPlugin fx-opt fx-lsp-server fx-reduce)
if(TARGET FxOpenCL)
  list(APPEND binaries FxOpenCL)
endif()
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR
  BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE binToLib)
# One search path serves the build too. CMake would pad another with empty entries, each of which
# means the present folder.
set_target_properties(${binaries} PROPERTIES BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN;$ORIGIN/${binToLib};$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS FxTargetInterface ${binaries} EXPORT fxmlirTargets
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY capi/fxmlir TYPE INCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/fxmlir)
install(EXPORT fxmlirTargets NAMESPACE fxmlir:: DESTINATION ${package})
configure_package_config_file(cmake/fxmlirConfig.cmake.in fxmlirConfig.cmake
  INSTALL_DESTINATION ${package})
write_basic_package_version_file(fxmlirConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/fxmlirConfig.cmake ${PROJECT_BINARY_DIR}/fxmlirConfigVersion.cmake
  DESTINATION ${package})
