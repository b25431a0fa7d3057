# Compiles src/cpu/isa once for each instruction set, and adds the results to the library.
#
# Every build defines the same inline functions (Eigen's, std::abs), and a linker keeps just one of
# each: perhaps the AVX-512 one, for a caller that runs anywhere. So each build is linked into one
# object in which only its table is global.

find_path(Highway_INCLUDE_DIR hwy/highway.h REQUIRED)
mark_as_advanced(Highway_INCLUDE_DIR)

# With clang, CMake prefers lld, which cannot do this. The compiler knows the GNU ld for its target.
list(TRANSFORM CMAKE_CXX_COMPILER_TARGET PREPEND "${CMAKE_CXX_COMPILE_OPTIONS_TARGET}" OUTPUT_VARIABLE for_target)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} ${for_target} -print-prog-name=ld.bfd
  OUTPUT_VARIABLE compilers_ld OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_program(LEANGRAD_GNU_LD NAMES "${compilers_ld}" NO_CMAKE_FIND_ROOT_PATH)
mark_as_advanced(LEANGRAD_GNU_LD)
execute_process(COMMAND ${LEANGRAD_GNU_LD} --help OUTPUT_VARIABLE linker_help ERROR_QUIET)
if(CMAKE_OBJCOPY AND linker_help MATCHES "--force-group-allocation")
  set(can_isolate ON)
else()
  set(can_isolate OFF)
endif()

file(GLOB kernel_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/cpu/isa/*.cpp")
set_source_files_properties(${kernel_sources} PROPERTIES UNITY_GROUP vectors)
# These share Eigen's product kernels.
set_source_files_properties(cpu/isa/orthogonal_factors.cpp cpu/isa/matrix_products.cpp
  cpu/isa/triangular_factors.cpp PROPERTIES UNITY_GROUP matrices)
# These are long chains of dependent instructions, which GCC interleaves only if it is told to.
set_source_files_properties(cpu/isa/elementary.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")

function(leangrad_add_kernels isa)
  set(target leangrad_kernels_${isa})
  add_library(${target} OBJECT ${kernel_sources})
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_include_directories(${target} SYSTEM PRIVATE ${Highway_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE Eigen3::Eigen Sleef::sleef)
  target_compile_definitions(${target} PRIVATE
    LEANGRAD_KERNEL_TABLE=${target} EIGEN_DONT_PARALLELIZE HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)
  target_compile_options(${target} PRIVATE ${ARGN} ${miscompilation_guard} -fno-fast-math -ffp-contract=off -fno-lto
    # objcopy cannot make a unique symbol local. GCC 12 warns falsely inside its own intrinsics.
    $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique -Wno-maybe-uninitialized>)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)
  leangrad_use_unity_groups(${target})

  if(NOT can_isolate)
    target_sources(leangrad PRIVATE $<TARGET_OBJECTS:${target}>)
    return()
  endif()
  set(isolated "${CMAKE_CURRENT_BINARY_DIR}/${target}.o")
  add_custom_command(OUTPUT "${isolated}"
    COMMAND ${LEANGRAD_GNU_LD} -r --force-group-allocation -o "${isolated}" $<TARGET_OBJECTS:${target}>
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=${target} "${isolated}"
    DEPENDS ${target} $<TARGET_OBJECTS:${target}>
    COMMENT "Isolating the ${isa} kernels"
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(leangrad PRIVATE "${isolated}")
  set_property(TARGET leangrad APPEND PROPERTY LEANGRAD_ISOLATED_KERNELS "${isolated}")
endfunction()

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # The kernels need vectors of a fixed size, so no SVE. Highway 1.0.3 marks all its Neon functions
  # as needing crypto, whose instructions only its AES functions use.
  leangrad_add_kernels(baseline -march=armv8-a+crypto)
  return()
endif()

find_path(Xbyak_INCLUDE_DIR xbyak/xbyak.h)
mark_as_advanced(Xbyak_INCLUDE_DIR)
if(Xbyak_INCLUDE_DIR)
  target_include_directories(leangrad SYSTEM PRIVATE ${Xbyak_INCLUDE_DIR})
  target_compile_definitions(leangrad PRIVATE LEANGRAD_HAS_XBYAK)
else()
  message(STATUS "leangrad: without Xbyak no loops are generated, so long formulas run slower")
endif()

leangrad_add_kernels(baseline -march=x86-64-v2)
if(can_isolate AND LEANGRAD_WIDE_KERNELS)
  # Only a processor without AVX2 runs these, so they are not worth the time that -O3 takes.
  target_compile_options(leangrad_kernels_baseline PRIVATE $<$<CONFIG:Release>:-O2>)
  leangrad_add_kernels(avx2 -march=x86-64-v3)
  list(FILTER kernel_sources EXCLUDE REGEX "/orthogonal_factors[.]cpp$") # See defines_every_kernel.
  leangrad_add_kernels(avx512 -march=x86-64-v4 -mprefer-vector-width=512)
  target_compile_definitions(leangrad PRIVATE LEANGRAD_WIDE_KERNELS)
elseif(LEANGRAD_WIDE_KERNELS)
  message(STATUS "leangrad: without GNU ld and objcopy, only the baseline kernels are built")
endif()
