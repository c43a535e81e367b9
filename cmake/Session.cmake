# Defines sagebrush::session, which compiles the bodies of Session in the build that uses them. With
# sagebrush::cuda, it can run on a GPU too. An installed Sagebrush includes this file too, so nothing
# here is exported.

# The files compile as one unit, because the headers take longer than the code. CMake's own unity
# files hold absolute paths, which would keep ccache from serving another clone.
file(GLOB sagebrush_session_units CONFIGURE_DEPENDS RELATIVE ${sagebrush_include_dir}
  ${sagebrush_include_dir}/sagebrush/model/session/*.cpp)
list(TRANSFORM sagebrush_session_units REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" sagebrush_session_units ${sagebrush_session_units})
file(CONFIGURE OUTPUT sagebrush_session.cpp CONTENT "${sagebrush_session_units}")
add_library(sagebrush_session STATIC EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/sagebrush_session.cpp)
add_library(sagebrush::session ALIAS sagebrush_session)
target_link_libraries(sagebrush_session PUBLIC sagebrush::sagebrush)
set_target_properties(sagebrush_session PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(TARGET sagebrush::cuda)
  target_sources(sagebrush_session PRIVATE ${sagebrush_include_dir}/sagebrush/cuda/session/gpu.cpp)
  target_compile_definitions(sagebrush_session PRIVATE SAGEBRUSH_SESSION_HAS_GPU)
  target_link_libraries(sagebrush_session PRIVATE sagebrush::cuda)
endif()
