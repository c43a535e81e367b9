# Defines sagebrush::session, which compiles the bodies of Session in the build that uses them. With
# sagebrush::cuda, it can run on a GPU too. An installed Sagebrush includes this file too, so nothing
# here is exported.

file(GLOB sagebrush_session_units CONFIGURE_DEPENDS ${sagebrush_include_dir}/sagebrush/model/session/*.cpp)
add_library(sagebrush_session STATIC EXCLUDE_FROM_ALL ${sagebrush_session_units})
add_library(sagebrush::session ALIAS sagebrush_session)
target_link_libraries(sagebrush_session PUBLIC sagebrush::sagebrush)
# They compile as one unit, because the headers take longer than the code.
set_target_properties(sagebrush_session PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${sagebrush_session_units} PROPERTIES UNITY_GROUP host)

if(TARGET sagebrush::cuda)
  target_sources(sagebrush_session PRIVATE ${sagebrush_include_dir}/sagebrush/cuda/session/gpu.cpp)
  target_compile_definitions(sagebrush_session PRIVATE SAGEBRUSH_SESSION_HAS_GPU)
  target_link_libraries(sagebrush_session PRIVATE sagebrush::cuda)
endif()
