moraine_family_files(family_sources compute/*.cpp)
moraine_layer(cpu
  SOURCES attention.cpp cpu.cpp delta_net.cpp isa.cpp patch_attention.cpp products.cpp routines.cpp rows.cpp
          selection.cpp thread_pool.cpp kernels/scalar.cpp kernels/avx2.cpp kernels/avx_vnni.cpp
          kernels/avx512.cpp kernels/avx512_vbmi.cpp ${family_sources}
  USES moraine_compute
  PRIVATE moraine_topology)

# Clang warns when a marked loop stays scalar, as it must without FMA or under a sanitizer.
target_compile_options(moraine_cpu PRIVATE -fopenmp-simd $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

# Optimised in every build type: a shared inline function that was left out of line in one of these files could be
# linked into code that must run without AVX. tests/cpu checks that there is none.
set(kernel_options -O3 -fno-trapping-math -fno-math-errno -DMORAINE_CPU_KERNELS)
# Clang's `flatten` inlines only direct calls, and it gives up on unrolling a long loop. Either leaves a format's offsets
# and shifts to be found at run time, at a fifth of the speed.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND NOT MORAINE_SANITIZE)
  list(APPEND kernel_options -mllvm=-inline-threshold=10000 -mllvm=-pragma-unroll-threshold=1000000)
endif()
set(avx2_options ${kernel_options} -mavx2 -mfma -mf16c)
set(avx512_options ${avx2_options} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mprefer-vector-width=512)
set_source_files_properties(patch_attention.cpp routines.cpp PROPERTIES COMPILE_OPTIONS "-fno-trapping-math;-fno-math-errno")
set_source_files_properties(kernels/avx2.cpp PROPERTIES COMPILE_OPTIONS "${avx2_options}")
set_source_files_properties(kernels/avx_vnni.cpp PROPERTIES COMPILE_OPTIONS "${avx2_options};-mavxvnni")
set_source_files_properties(kernels/avx512.cpp PROPERTIES COMPILE_OPTIONS "${avx512_options}")
set_source_files_properties(kernels/avx512_vbmi.cpp PROPERTIES COMPILE_OPTIONS "${avx512_options};-mavx512vbmi;-mgfni")
