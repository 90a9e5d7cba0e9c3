# The opencl target, linked so that driver.c comes between it and OpenCL.
if(TARGET FxOpenCL)
  add_library(opencl_watched MODULE driver.c)
  target_link_libraries(opencl_watched PRIVATE FxOpenCLObjects)
  foreach(function GetPlatformIDs GetDeviceInfo CreateProgramWithSource ReleaseProgram CreateBuffer
      ReleaseMemObject EnqueueMigrateMemObjects EnqueueNDRangeKernel)
    target_link_options(opencl_watched PRIVATE LINKER:--wrap=cl${function})
  endforeach()
  set_target_properties(opencl_watched PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test)
endif()
