# A library of its own, so that nothing else needs OpenCL.
find_package(OpenCL QUIET)
find_library(CLBLAST_LIBRARY clblast)
if(NOT OpenCL_FOUND OR NOT CLBLAST_LIBRARY)
  message(STATUS "The opencl target is left out. To build it: "
    "sudo apt-get install ocl-icd-opencl-dev libclblast-dev")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(FxOpenCLObjects OBJECT ${sources})
target_compile_definitions(FxOpenCLObjects PUBLIC CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(FxOpenCLObjects PUBLIC FxArray FxSupport OpenCL::OpenCL ${CLBLAST_LIBRARY} m)
target_link_options(FxOpenCLObjects PUBLIC LINKER:--as-needed,--exclude-libs=ALL,--no-undefined)
set_target_properties(FxOpenCLObjects PROPERTIES C_VISIBILITY_PRESET hidden)

add_library(FxOpenCL MODULE)
target_link_libraries(FxOpenCL PRIVATE FxOpenCLObjects)
