file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder ${folders})
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

add_library(FxTargets STATIC device.c guard.c)
target_link_libraries(FxTargets PUBLIC FxSupport PRIVATE $<TARGET_NAME_IF_EXISTS:FxCpu> ${CMAKE_DL_LIBS})
