# A user's project. It gets leangrad from GIT_URL or from FOLDER, or else from an installed package.
cmake_minimum_required(VERSION 3.22)
project(app LANGUAGES CXX)

function(list_settings result)
  get_cmake_property(names VARIABLES)
  list(FILTER names INCLUDE REGEX "^(CMAKE|BUILD)_")
  # CMAKE_HAVE_ starts the result of a probe, such as that of the CUDA toolkit for threads.
  list(FILTER names EXCLUDE REGEX "^CMAKE_(HAVE_|MATCH_|INSTALL_.*DIR$|PARENT_LIST_FILE$)")
  list(REMOVE_DUPLICATES names)
  foreach(name IN LISTS names)
    if(NOT "${${name}}" STREQUAL "")
      list(APPEND settings "${name}=${${name}}")
    endif()
  endforeach()
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()

include(FetchContent)
list_settings(before)
if(GIT_URL)
  FetchContent_Declare(leangrad GIT_REPOSITORY "${GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(leangrad)
elseif(FOLDER)
  add_subdirectory("${FOLDER}" leangrad)
else()
  find_package(leangrad 0.1 REQUIRED)
endif()
list_settings(after)

list(REMOVE_ITEM after ${before})
if(after)
  message(FATAL_ERROR "leangrad changed the parent's settings: ${after}")
endif()
if(TARGET leangrad_tests OR TARGET logistic_regression OR TARGET speed_benchmark)
  message(FATAL_ERROR "leangrad built more than its library")
endif()

add_executable(app app.cpp)
target_link_libraries(app PRIVATE leangrad::leangrad)
target_compile_options(app PRIVATE -Wall -Wextra -Werror -march=native)

# This only shortens the test.
if(GIT_URL)
  target_precompile_headers(leangrad PRIVATE <leangrad/autodiff/apply.hpp> <core/fail.hpp>
    <core/small_vector.hpp> <kernel/backend.hpp> <algorithm> <cmath> <functional> <unordered_map>)
endif()
