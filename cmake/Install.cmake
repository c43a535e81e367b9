include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/sagebrush)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/sagebrushConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(TARGETS sagebrush EXPORT sagebrushTargets)
install(EXPORT sagebrushTargets NAMESPACE sagebrush:: DESTINATION ${package_dir})
install(FILES
  ${CMAKE_CURRENT_LIST_DIR}/sagebrushConfig.cmake
  ${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake
  ${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake
  ${CMAKE_CURRENT_LIST_DIR}/Import.cmake
  ${CMAKE_CURRENT_LIST_DIR}/Kernels.cmake
  ${CMAKE_CURRENT_LIST_DIR}/Metis.cmake
  ${CMAKE_CURRENT_LIST_DIR}/Mpi.cmake
  ${CMAKE_CURRENT_LIST_DIR}/Session.cmake
  ${PROJECT_BINARY_DIR}/sagebrushConfigVersion.cmake
  DESTINATION ${package_dir})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/sagebrush TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/sagebrush)
if(TARGET sagebrush_cli)
  # Optional, so that the headers install without anything having been built.
  install(TARGETS sagebrush_cli OPTIONAL)
  sagebrush_install_plugins()
endif()
