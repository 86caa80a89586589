# The vendors' modules, from `vendor_sources`.

# moraine_vendor_module(NAME TARGETS ... COMPILER command ... SOURCES ... USES ...) compiles the kernels with a vendor's
# compiler and puts their module beside the program. CMake's own CUDA and HIP languages are not used: in the oldest
# CMake that we support, the first lacks C++20 and the second wants a whole ROCm installation.
function(moraine_vendor_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "TARGETS;COMPILER;SOURCES;USES")
  set(includes "$<FILTER:$<TARGET_PROPERTY:moraine_compute,INTERFACE_INCLUDE_DIRECTORIES>,EXCLUDE,^/usr/include$>")
  set(options -std=c++20 -O3 "-I$<JOIN:${includes},$<SEMICOLON>-I>")
  list(JOIN arg_TARGETS + targets)  # nvcc would take a comma for the end of the definition.

  file(GENERATE OUTPUT ${name}/targets.txt CONTENT "${arg_TARGETS}")  # For a Windows build that takes these kernels.
  set(objects "")
  foreach(source ${arg_SOURCES})
    cmake_path(GET source STEM stem)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}/${stem}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${KERNEL_LAUNCHER} ${arg_COMPILER} "${options}" -DMORAINE_TARGETS=${targets}
        -MD -MF ${name}/${stem}.d -c ${source} -o ${name}/${stem}.o
      DEPENDS ${source}
      DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/${name}/${stem}.d
      COMMENT "Building ${name} object ${stem}.o"
      COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND objects ${object})
  endforeach()

  moraine_gpu_module(${name} SOURCES ${objects} USES ${arg_USES})
  add_dependencies(gpu_modules moraine_${name})
endfunction()

# The kernels must round as the CPU does: no fused operations but those written out, exact division and square roots,
# and subnormal numbers.

function(moraine_cuda_module name nvcc targets)
  if(MORAINE_CUDA_LINE_INFO)
    set(line_info -lineinfo)
  endif()
  list(APPEND nvcc --fmad=false --prec-div=true --prec-sqrt=true --ftz=false
    --expt-relaxed-constexpr ${line_info} -Wno-deprecated-gpu-targets
    -DFMT_USE_CONSTEXPR=1  # fmt 9 turns this off for nvcc, and then does not compile as C++20.
    -Xcompiler=-fPIC,-fvisibility=hidden,-ffp-contract=off,-Wall,-Wextra,-Wno-missing-field-initializers)
  foreach(target ${targets})
    string(REPLACE sm_ compute_ virtual ${target})
    if(MORAINE_CUDA_GENERATION)
      set(virtual compute_${MORAINE_CUDA_GENERATION})
    endif()
    list(APPEND nvcc --generate-code=arch=${virtual},code=${target})
  endforeach()
  if(MORAINE_CUDA_GENERATION)
    list(APPEND nvcc -DMORAINE_CUDA_GENERATION=${MORAINE_CUDA_GENERATION})
  endif()
  if(MORAINE_WERROR)
    list(APPEND nvcc --Werror=all-warnings)
  endif()
  moraine_vendor_module(${name} TARGETS ${targets} COMPILER ${nvcc} ${MORAINE_NVCC_FLAGS} SOURCES ${vendor_sources}
    USES ${ARGN})
endfunction()

if(CUDA12_TARGETS)
  moraine_cuda_module(cuda12 ${CUDA12_ROOT}/bin/nvcc "${CUDA12_TARGETS}" ${CUDA12_RUNTIME} ${CMAKE_DL_LIBS} rt)
endif()

# A library that is preloaded to make the card behave like another.
function(moraine_preloaded target file source)
  add_library(${target} MODULE EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/benchmarks/pc/${source})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${file} CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(${target} PRIVATE CUDA::cudart $<TARGET_NAME_IF_EXISTS:CUDA::cuda_driver> ${CMAKE_DL_LIBS})
endfunction()

if(CUDA_TARGETS)
  moraine_preloaded(gpu_slice gpu-slice slice.cpp)
  moraine_preloaded(second_address second-address second_address.cpp)
  set(runtime CUDA::cudart_static)
  if(MORAINE_GPU_SLICE)
    set(runtime CUDA::cudart)
    add_dependencies(gpu_modules gpu_slice second_address)
  endif()
  moraine_cuda_module(cuda ${CUDAToolkit_NVCC_EXECUTABLE} "${CUDA_TARGETS}" ${runtime})
endif()

if(HIP_TARGETS)
  cmake_path(GET HIP_INCLUDE PARENT_PATH hip_root)
  list(TRANSFORM HIP_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
  set(hip ${HIP_COMPILER} -x hip ${architectures} --rocm-path=${hip_root} --rocm-device-lib-path=${HIP_DEVICE_LIBRARIES}
    -ffp-contract=off -fhip-fp32-correctly-rounded-divide-sqrt -fno-gpu-flush-denormals-to-zero
    -fPIC -fvisibility=hidden -Wall -Wextra -Wno-missing-field-initializers)
  if(NOT HIP_INCLUDE STREQUAL /usr/include)  # Or a distribution's older headers would come first.
    list(APPEND hip -isystem ${HIP_INCLUDE})
  endif()
  if(MORAINE_WERROR)
    list(APPEND hip -Werror)
  endif()
  moraine_vendor_module(hip TARGETS ${HIP_TARGETS} COMPILER ${hip} SOURCES ${vendor_sources} USES ${HIP_RUNTIME})
  target_link_options(moraine_hip PRIVATE LINKER:--allow-shlib-undefined)  # A release links the runtime without its own needs.
endif()
