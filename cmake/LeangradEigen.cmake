# leangrad_find_eigen([REQUIRED | QUIET]) defines Eigen3::Eigen, unless the caller's project has it.
# It is a function, so that the caller's Eigen3_FOUND and the like keep their values.
function(leangrad_find_eigen)
  if(TARGET Eigen3::Eigen)
    return()
  endif()
  # No version or range is one that the packages of both 3.4 and 5 accept.
  find_package(Eigen3 ${ARGN} NO_MODULE)
  if(ARGN STREQUAL "REQUIRED" AND Eigen3_VERSION VERSION_LESS 3.4)
    message(FATAL_ERROR "leangrad needs Eigen 3.4 or later, but ${Eigen3_DIR} has ${Eigen3_VERSION}")
  endif()
endfunction()
