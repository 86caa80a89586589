cmake_minimum_required(VERSION 3.22)
project(moraine VERSION 0.2.0 LANGUAGES CXX)

option(MORAINE_TESTS "Build the tests" ON)
option(MORAINE_UNITY "Compile most layers as one file each" ON)
option(MORAINE_WERROR "Treat compiler warnings as errors" OFF)
option(MORAINE_MPI "Build the module for mpirun, if Open MPI is installed" ON)
option(MORAINE_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
option(MORAINE_CUDA_LINE_INFO "Let NVIDIA's profiler and sanitizer name source lines" ON)
option(MORAINE_GPU_SLICE "Build gpu-slice.so and second-address.so, and a CUDA module that they can act on" OFF)
set(MORAINE_GPU auto CACHE STRING "GPUs to build for: auto, none or a list such as sm_89,gfx1201")
set(MORAINE_CUDA_GENERATION "" CACHE STRING "Give a newer NVIDIA card the kernels of this generation, for example 86")
set(MORAINE_NVCC_FLAGS "" CACHE STRING "A list of further flags for nvcc")
set(MORAINE_KERNELS_FROM "" CACHE STRING "For Windows: the Linux build folders whose GPU kernels to take")
set(MORAINE_SANITIZE "" CACHE STRING "Sanitizers to build with, for example address,undefined")

string(TOLOWER ${CMAKE_SYSTEM_NAME} SYSTEM)  # The folder of what differs, in cmake/ and src/platform/.

include(cmake/toolchain.cmake)
include(cmake/${SYSTEM}/libraries.cmake)
include(cmake/targets.cmake)
include(cmake/families.cmake)
include(cmake/gpu_module.cmake)
include(cmake/${SYSTEM}/gpu_targets.cmake)
include(cmake/build_identity.cmake)

foreach(layer base platform quant gguf image text document compute ranks plan probe experts models placement engine chat hub standin bench server/dialects server cli)
  add_subdirectory(src/${layer})
endforeach()
if(NOT WIN32)  # Its C++ interface would suit only programs that MinGW builds.
  add_subdirectory(src/moraine)
endif()
add_dependencies(moraine gpu_modules)
if(TARGET moraine_mpi)
  add_dependencies(moraine moraine_mpi)
endif()

include(cmake/${SYSTEM}/install.cmake)
include(cmake/${SYSTEM}/package.cmake)

if(MORAINE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
