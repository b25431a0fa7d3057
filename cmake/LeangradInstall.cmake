# Installs the library, its headers and the files that find_package and pkg-config read.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/leangrad")
get_target_property(library_type leangrad TYPE)
get_directory_property(optional_packages DIRECTORY src DEFINITION optional_packages)

install(TARGETS leangrad EXPORT leangrad-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/leangrad" TYPE INCLUDE)
install(EXPORT leangrad-targets NAMESPACE leangrad:: DESTINATION "${package_dir}")

configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/leangrad-config.cmake.in"
  "${PROJECT_BINARY_DIR}/leangrad-config.cmake" INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file("${PROJECT_BINARY_DIR}/leangrad-config-version.cmake"
  COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/leangrad-config.cmake"
              "${PROJECT_BINARY_DIR}/leangrad-config-version.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/FindColPack.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/FindCvodes.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/FindSleef.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/LeangradEigen.cmake"
        DESTINATION "${package_dir}")

# The paths start from the file's own folder, so that the package can be moved.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
  BASE_DIRECTORY "${CMAKE_INSTALL_FULL_LIBDIR}" OUTPUT_VARIABLE include_from_lib)
set(pc_packages "eigen3 >= 3.4")
set(pc_dependencies "")
if(library_type STREQUAL "STATIC_LIBRARY")
  string(APPEND pc_packages ", sleef")
  get_directory_property(openmp_flags DIRECTORY src DEFINITION openmp_flags)
  list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE dl_flags)
  get_directory_property(optional_flags DIRECTORY src DEFINITION optional_flags)
  string(JOIN " " pc_dependencies ${optional_flags} ${openmp_flags} ${dl_flags})
endif()
configure_file("${CMAKE_CURRENT_LIST_DIR}/leangrad.pc.in" "${PROJECT_BINARY_DIR}/leangrad.pc" @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/leangrad.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
