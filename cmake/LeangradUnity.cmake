# Parsing headers takes most of a build, so a unity build compiles each folder as one source.
# Names in unnamed namespaces must therefore differ within a folder.

# Compiles the sources of each UNITY_GROUP as one, unless CMAKE_UNITY_BUILD is set to OFF.
function(leangrad_use_unity_groups target)
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header, in which an unnamed namespace would be a mistake.
  target_compile_options(${target} PRIVATE
    $<$<AND:$<CXX_COMPILER_ID:GNU>,$<BOOL:$<TARGET_PROPERTY:UNITY_BUILD>>>:-Wno-subobject-linkage>)
endfunction()

# Groups the sources by their first folder below the current one.
function(leangrad_group_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    string(REPLACE "${CMAKE_CURRENT_BINARY_DIR}/" "" relative "${source}")
    string(REGEX MATCH "^[^/]+" group "${relative}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  leangrad_use_unity_groups(${target})
endfunction()
