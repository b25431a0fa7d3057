find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *_benchmark.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE leangrad::leangrad benchmark::benchmark benchmark::benchmark_main)
endforeach()
