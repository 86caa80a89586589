file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
moraine_test(gpu GPU SOURCES ${sources} USES moraine_check)

add_executable(gpu_benchmark EXCLUDE_FROM_ALL gpu_benchmark.cpp)
set_target_properties(gpu_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(gpu_benchmark PRIVATE moraine_compute)
