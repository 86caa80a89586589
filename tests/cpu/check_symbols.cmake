# Fails if a file that was compiled with AVX offers the linker any code: it might be chosen for a caller that must run
# on every processor. Takes NM and OBJECTS.
list(FILTER OBJECTS INCLUDE REGEX "avx[0-9a-z_]+\\.cpp")
execute_process(COMMAND ${NM} --demangle --defined-only ${OBJECTS} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9a-f]+ [TW] [^\n]*" shared "${symbols}")
list(FILTER shared EXCLUDE REGEX "__clang_call_terminate")
if(shared OR NOT symbols MATCHES "kAvx512Kernels")
  message(FATAL_ERROR "AVX code that is visible to the linker: ${shared}")
endif()
