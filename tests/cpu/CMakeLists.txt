moraine_test(cpu
  SOURCES attention_test.cpp delta_net_test.cpp products_test.cpp rows_test.cpp threads_test.cpp
  USES moraine_cpu moraine_topology)

add_test(NAME Cpu.KeepsAvxCodeFromTheLinker
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:moraine_cpu>"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)

