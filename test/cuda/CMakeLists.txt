# Everything here has the label `cuda`. scripts/gpu-check runs the same suites on a real GPU.
find_package(CUDAToolkit REQUIRED)
target_include_directories(leangrad_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

# Each kernel that is written by hand is a struct with its own name in it.
file(GLOB device_headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/cuda/device/*.hpp")
set(written "")
foreach(header IN LISTS device_headers)
  file(READ ${header} text)
  string(REGEX MATCHALL "char[*] name = \"[A-Za-z]+" names "${text}")
  list(APPEND written ${names})
endforeach()
list(TRANSFORM written REPLACE ".*\"(.+)" "\\1{}")
list(JOIN written "," written)
add_compile_definitions("WRITTEN_KERNELS=${written}")

add_executable(compile_kernels compile_kernels.cpp)
target_include_directories(compile_kernels PRIVATE .. "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(compile_kernels PRIVATE leangrad::leangrad)

if(CUDAToolkit_NVCC_EXECUTABLE AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME nvcc_takes_the_headers COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20
    -Werror=all-warnings -I${PROJECT_SOURCE_DIR}/include -c ${CMAKE_CURRENT_SOURCE_DIR}/user_program.cu)
  set_tests_properties(nvcc_takes_the_headers PROPERTIES LABELS cuda)
endif()

# Without its cache, the loader finds no toolkit, so the library must use the one that the build found.
if(EXISTS /lib64/ld-linux-x86-64.so.2 AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME toolkit_off_the_path COMMAND /lib64/ld-linux-x86-64.so.2 --inhibit-cache
    $<TARGET_FILE:leangrad_tests> --run_test=cuda_toolkit)
  set_tests_properties(toolkit_off_the_path PROPERTIES LABELS cuda ENVIRONMENT LD_LIBRARY_PATH=)
endif()

find_program(Tcc_PROGRAM tcc)
find_library(Lapacke_LIBRARY lapacke)
find_library(Blas_LIBRARY blas)
if(NOT Tcc_PROGRAM OR NOT Lapacke_LIBRARY OR NOT Blas_LIBRARY)
  message(STATUS "leangrad: without tcc, LAPACKE and a BLAS there is no CUDA simulator")
  return()
endif()
add_subdirectory(simulator)

set(kernels "${CMAKE_CURRENT_BINARY_DIR}/kernels")
set(simulated "LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/simulator" LEANGRAD_CUDA_RECYCLE=0
  "LEANGRAD_CUDA_CACHE=${kernels}" LEANGRAD_TEST_ON_GPU=1)

add_test(NAME cuda_forgets_kernels COMMAND ${CMAKE_COMMAND} -E rm -rf ${kernels})
set_tests_properties(cuda_forgets_kernels PROPERTIES LABELS cuda FIXTURES_SETUP no_kernels)

# Each line is one test. Under a sanitizer, only the backend's own suites fit the time.
file(STRINGS suites.txt lines)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS suites.txt)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  list(FILTER lines INCLUDE REGEX "^cuda_")
endif()
foreach(suites IN LISTS lines)
  string(REGEX MATCH "^[a-z_]+" first ${suites})
  add_test(NAME simulated_${first} COMMAND leangrad_tests --run_test=${suites}:!@cpu_only:!@large)
  set_tests_properties(simulated_${first} PROPERTIES LABELS cuda ENVIRONMENT "${simulated}"
    FIXTURES_REQUIRED no_kernels FIXTURES_SETUP kernels)
endforeach()

# Those run without the cache of blocks, which would hide faults. This runs with it.
list(TRANSFORM simulated REPLACE "RECYCLE=0" "RECYCLE=1" OUTPUT_VARIABLE recycling)
add_test(NAME simulated_cache COMMAND leangrad_tests --run_test=cuda_streams,cuda_waits,cuda_dlpack,cuda_graphs)
set_tests_properties(simulated_cache PROPERTIES LABELS cuda ENVIRONMENT "${recycling}"
  FIXTURES_REQUIRED no_kernels FIXTURES_SETUP kernels)

if(TARGET logistic_regression)
  add_test(NAME simulated_demo COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/demo_test.sh" $<TARGET_FILE:logistic_regression>)
  set_tests_properties(simulated_demo PROPERTIES LABELS cuda ENVIRONMENT "${simulated}"
    FIXTURES_REQUIRED no_kernels FIXTURES_SETUP kernels)
endif()

if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  foreach(architecture IN ITEMS 80 90)
    add_test(NAME nvrtc_compiles_for_sm_${architecture} COMMAND compile_kernels --cover ${architecture} ${kernels})
    set_tests_properties(nvrtc_compiles_for_sm_${architecture} PROPERTIES LABELS cuda FIXTURES_REQUIRED kernels)
  endforeach()
endif()
