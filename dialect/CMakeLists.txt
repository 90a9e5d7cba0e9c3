foreach(dialect Fx Device)
  string(TOLOWER ${dialect} name)
  foreach(part dialect op)
    fx_tablegen(${dialect}-${part}.h.inc ${dialect}.td -gen-${part}-decls -dialect=${name})
    fx_tablegen(${dialect}-${part}.cpp.inc ${dialect}.td -gen-${part}-defs -dialect=${name})
    list(APPEND generated ${dialect}-${part}.h.inc ${dialect}-${part}.cpp.inc)
  endforeach()
  fx_tablegen(${name}-ops.md ${dialect}.td -gen-dialect-doc -dialect=${name})
  list(APPEND generated ${name}-ops.md)
endforeach()
foreach(part attrdef typedef)
  fx_tablegen(Fx-${part}.h.inc Fx.td -gen-${part}-decls -${part}s-dialect=fx)
  fx_tablegen(Fx-${part}.cpp.inc Fx.td -gen-${part}-defs -${part}s-dialect=fx)
  list(APPEND generated Fx-${part}.h.inc Fx-${part}.cpp.inc)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
add_library(FxDialect STATIC ${sources} ${generated})
target_include_directories(FxDialect SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(FxDialect PUBLIC FxSupport FxMlir)

add_custom_target(op-docs
  COMMAND ${CMAKE_COMMAND} -E copy fx-ops.md device-ops.md ${PROJECT_SOURCE_DIR}/docs
  DEPENDS FxDialect
  COMMENT "Updating the op reference in docs/")
