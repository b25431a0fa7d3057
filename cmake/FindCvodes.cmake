# Defines Cvodes::Cvodes, from SUNDIALS 6. Debian's CMake package of SUNDIALS would bring in MPI and
# PETSc, which CVODES does not use.
find_path(Cvodes_INCLUDE_DIR cvodes/cvodes.h)
find_library(Cvodes_LIBRARY sundials_cvodes)
mark_as_advanced(Cvodes_INCLUDE_DIR Cvodes_LIBRARY)
if(Cvodes_INCLUDE_DIR)
  file(STRINGS "${Cvodes_INCLUDE_DIR}/sundials/sundials_config.h" Cvodes_VERSION
    REGEX "^#define SUNDIALS_VERSION ")
  string(REGEX MATCH "[0-9.]+" Cvodes_VERSION "${Cvodes_VERSION}")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Cvodes REQUIRED_VARS Cvodes_LIBRARY Cvodes_INCLUDE_DIR
  VERSION_VAR Cvodes_VERSION HANDLE_VERSION_RANGE)

if(Cvodes_FOUND AND NOT TARGET Cvodes::Cvodes)
  add_library(Cvodes::Cvodes UNKNOWN IMPORTED)
  set_target_properties(Cvodes::Cvodes PROPERTIES
    IMPORTED_LOCATION "${Cvodes_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${Cvodes_INCLUDE_DIR}")
endif()
