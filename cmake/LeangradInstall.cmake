# Installs the library, its headers and the package that find_package(leangrad) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/leangrad")
get_target_property(library_type leangrad TYPE)

install(TARGETS leangrad EXPORT leangrad-targets)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/leangrad" TYPE INCLUDE)
install(EXPORT leangrad-targets NAMESPACE leangrad:: DESTINATION "${package_dir}")

configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/leangrad-config.cmake.in"
  "${PROJECT_BINARY_DIR}/leangrad-config.cmake" INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file("${PROJECT_BINARY_DIR}/leangrad-config-version.cmake"
  COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/leangrad-config.cmake"
              "${PROJECT_BINARY_DIR}/leangrad-config-version.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/FindSleef.cmake"
        DESTINATION "${package_dir}")
