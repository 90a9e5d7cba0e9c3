# Everything is in one library, so that a process has one copy of the dialects however it came in.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(Fxmlir SHARED ${sources})
target_include_directories(Fxmlir PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(Fxmlir PRIVATE
  $<LINK_LIBRARY:WHOLE_ARCHIVE,FxRuntime,FxPasses,FxDialect,FxTargets,FxSupport>)
set_target_properties(Fxmlir PROPERTIES LINK_LIBRARY_OVERRIDE
  "WHOLE_ARCHIVE,FxRuntime,FxPasses,FxDialect,FxTargets,FxSupport")
target_link_options(Fxmlir PRIVATE LINKER:-Bsymbolic-functions,--no-undefined)
