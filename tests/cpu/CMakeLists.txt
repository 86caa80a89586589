moraine_test(cpu
  SOURCES attention_test.cpp delta_net_test.cpp products_test.cpp rows_test.cpp threads_test.cpp
  USES moraine_cpu moraine_topology)

add_test(NAME Cpu.KeepsAvxCodeFromTheLinker
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:moraine_cpu>"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(cpu_benchmark cpu_benchmark.cpp)
  set_target_properties(cpu_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(cpu_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(cpu_benchmark PRIVATE moraine_cpu benchmark::benchmark)
endif()
moraine_compile_as_one(cpu_test)
