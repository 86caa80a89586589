# Makes the library moraine_build, which defines base/build.h. Its one source is written again only when the answer
# changes, so a new commit compiles nothing else.
function(moraine_build_identity)
  set(type ${CMAKE_BUILD_TYPE})
  if(MORAINE_SANITIZE)
    string(APPEND type " with sanitizers ${MORAINE_SANITIZE}")
  endif()

  set(modules "")
  foreach(vendor ${GPU_MODULES})
    string(TOUPPER ${vendor}_TARGETS targets)
    if(${targets})
      list(JOIN ${targets} ", " names)
      list(APPEND modules "${vendor} (${names})")
    endif()
  endforeach()
  list(JOIN modules ", " gpus)
  if(NOT gpus)
    set(gpus none)
  endif()

  set(source ${PROJECT_BINARY_DIR}/build.cpp)
  add_custom_target(stamp_build
    COMMAND ${CMAKE_COMMAND} -Droot=${PROJECT_SOURCE_DIR} -Doutput=${source} -Dversion=${PROJECT_VERSION}
      "-Dcompiler=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" -Dtype=${type} -Dgpus=${gpus}
      -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/stamp_build.cmake
    BYPRODUCTS ${source}
    COMMENT "Noting the commit"
    VERBATIM)
  add_library(moraine_build STATIC ${source})
  target_link_libraries(moraine_build PUBLIC moraine_base)
endfunction()

# moraine_build_id(OUTPUT PATTERNS...) generates the source that defines compute/build_id.h, from the files that match the
# patterns under src/.
function(moraine_build_id output)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/ OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src ${patterns})
  list(FILTER sources INCLUDE REGEX "\\.(h|cpp|cu)$")
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/ OUTPUT_VARIABLE paths)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/stamp_sources.cmake)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -Droot=${PROJECT_SOURCE_DIR} -Doutput=${output} "-Dsources=${sources}"
      "-Dtoolchain=${PROJECT_VERSION} ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" -P ${script}
    DEPENDS ${paths} ${script} ${PROJECT_SOURCE_DIR}/src/compute/build_id.cpp.in
    COMMENT "Hashing the GPU modules' sources"
    VERBATIM)
endfunction()
