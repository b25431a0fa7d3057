# The code of the README and of every page, as one program. extract_blocks.py tells how it is read.
find_package(Python3 3.9 QUIET COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  message(STATUS "leangrad: without Python the manual's code is not tested")
  return()
endif()

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
if(NOT benchmark_FOUND)
  list(FILTER pages EXCLUDE REGEX "benchmarking-memory[.]md$")
endif()
add_custom_command(OUTPUT manual.cpp
  COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/extract_blocks.py" manual.cpp ${pages}
  DEPENDS extract_blocks.py ${pages} VERBATIM)

add_executable(manual "${CMAKE_CURRENT_BINARY_DIR}/manual.cpp")
target_include_directories(manual PRIVATE .)
target_link_libraries(manual PRIVATE leangrad::leangrad Boost::unit_test_framework
  $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX> $<TARGET_NAME_IF_EXISTS:benchmark::benchmark>)
# A page names a result to say what it is, and need not use it.
target_compile_options(manual PRIVATE -O0 -Wno-unused-variable -Wno-unused-but-set-variable)
set_target_properties(manual PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
add_test(NAME manual COMMAND manual)

if(TARGET cuda_simulator)
  get_directory_property(simulated DIRECTORY ../cuda DEFINITION simulated)
  add_test(NAME simulated_manual COMMAND manual --run_test=cuda)
  set_tests_properties(simulated_manual PROPERTIES LABELS cuda ENVIRONMENT "${simulated}"
    FIXTURES_REQUIRED no_kernels FIXTURES_SETUP kernels)
endif()
