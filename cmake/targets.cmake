# moraine_layer(NAME [FOLDER path] SOURCES ... [USES public dependencies] [PRIVATE private dependencies])
#
# Makes the current folder the library moraine_NAME. Its include path holds that folder alone, so a header of a layer
# that it does not link cannot be found. FOLDER is the path that its headers are included by, if that is not NAME.
function(moraine_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER" "SOURCES;USES;PRIVATE")
  if(NOT arg_FOLDER)
    set(arg_FOLDER ${name})
  endif()
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  cmake_path(GET arg_FOLDER PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${arg_FOLDER} SYMBOLIC)
  add_library(moraine_${name} STATIC ${arg_SOURCES})
  target_include_directories(moraine_${name} PUBLIC ${root})
  target_link_libraries(moraine_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
endfunction()

# For a folder whose code takes longer to optimise than its tests take to run. It holds for the targets that follow.
function(moraine_sanitize_unoptimised)
  if(MORAINE_SANITIZE AND NOT MORAINE_FUZZ)
    add_compile_options(-O0)
  endif()
endfunction()

# moraine_compile_as_one(TARGET [APART sources]) compiles a target's sources as one file under MORAINE_UNITY, since reading
# the same headers takes most of the time. APART is for a source whose private names clash with another's.
function(moraine_compile_as_one target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "APART")
  if(MORAINE_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
      UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)  # Meant for headers.
    set_property(SOURCE ${arg_APART} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endfunction()

# moraine_test(NAME [GPU] SOURCES ... USES ...) makes the GoogleTest program tests/NAME_test. With GPU, building it also
# builds the GPU modules and the emulator.
function(moraine_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GPU" "" "SOURCES;USES")
  add_executable(${name}_test ${arg_SOURCES})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE -O0)  # They take longer to optimise than to run.
  moraine_compile_as_one(${name}_test)
  if(arg_GPU AND NOT WIN32)
    add_dependencies(${name}_test gpu_test_modules)
  endif()
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME suite)
  add_dependencies(${suite}_tests ${name}_test)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

# moraine_fuzzer(NAME SOURCES ... USES ...) makes the libFuzzer program NAME_fuzzer. Other builds only compile it.
function(moraine_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  if(MORAINE_FUZZ)
    add_executable(${name}_fuzzer ${arg_SOURCES})
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${arg_SOURCES})
  endif()
  target_include_directories(${name}_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_fuzzer PRIVATE ${arg_USES})
endfunction()
