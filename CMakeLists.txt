cmake_minimum_required(VERSION 3.22)
project(moraine VERSION 0.1.0 LANGUAGES CXX)

option(MORAINE_TESTS "Build the tests" ON)
option(MORAINE_UNITY "Compile most layers as one file each" OFF)
option(MORAINE_WERROR "Treat compiler warnings as errors" OFF)
option(MORAINE_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
set(MORAINE_GPU auto CACHE STRING "GPUs to build for: auto, none or a list such as sm_89,gfx1201")
set(MORAINE_SANITIZE "" CACHE STRING "Sanitizers to build with, for example address,undefined")

include(cmake/toolchain.cmake)
include(cmake/targets.cmake)
include(cmake/gpu_targets.cmake)
include(cmake/gpu_module.cmake)
include(cmake/build_identity.cmake)

foreach(layer base platform quant gguf text document compute plan probe experts models engine hub standin bench server/dialects server cli)
  add_subdirectory(src/${layer})
endforeach()
add_subdirectory(src/moraine)
add_dependencies(moraine gpu_modules)

include(cmake/install.cmake)
include(cmake/package.cmake)

if(MORAINE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
