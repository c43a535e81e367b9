# Compiles the CPU's microkernels, and the functions marked SAGEBRUSH_OUT_OF_LINE, once for everything
# that links `target`. An installed Sagebrush compiles them in the build that uses it, so nothing here
# is exported. sagebrush.cpp needs nlohmann/json, which sagebrush_use_header_libraries adds later.
function(sagebrush_use_compiled_kernels target include_dir)
  if(NOT TARGET sagebrush_kernels)
    add_library(sagebrush_kernels STATIC EXCLUDE_FROM_ALL
      ${include_dir}/sagebrush/backend/cpu/dispatch.cpp ${include_dir}/sagebrush/sagebrush.cpp)
    target_compile_features(sagebrush_kernels PRIVATE cxx_std_20)
    target_include_directories(sagebrush_kernels PRIVATE ${include_dir})
    target_compile_definitions(sagebrush_kernels PUBLIC
      SAGEBRUSH_SEPARATE_MICROKERNELS SAGEBRUSH_SEPARATE_FUNCTIONS)
    target_link_libraries(sagebrush_kernels PRIVATE Threads::Threads)
    set_target_properties(sagebrush_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  target_link_libraries(${target} INTERFACE $<BUILD_INTERFACE:sagebrush_kernels>)
endfunction()
