# One library under the names of NVIDIA's four. A test finds it through LD_LIBRARY_PATH.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cuda_simulator MODULE ${sources})
target_compile_features(cuda_simulator PRIVATE cxx_std_20)
target_include_directories(cuda_simulator PRIVATE "${PROJECT_SOURCE_DIR}/test" "${PROJECT_SOURCE_DIR}/src")
target_include_directories(cuda_simulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_simulator PRIVATE Boost::headers ${Lapacke_LIBRARY} ${Blas_LIBRARY} ${CMAKE_DL_LIBS})
target_compile_options(cuda_simulator PRIVATE -fno-semantic-interposition)
target_link_options(cuda_simulator PRIVATE LINKER:-Bsymbolic)

math(EXPR cusolver_major "${CUDAToolkit_VERSION_MAJOR} - 1")
foreach(name IN ITEMS cuda.so.1 nvrtc.so.${CUDAToolkit_VERSION_MAJOR} cublas.so.${CUDAToolkit_VERSION_MAJOR}
                      cusolver.so.${cusolver_major})
  file(CREATE_LINK libcuda_simulator.so "${CMAKE_CURRENT_BINARY_DIR}/lib${name}" SYMBOLIC)
endforeach()
