file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
if(WIN32)
  list(FILTER sources EXCLUDE REGEX /tiered_test)  # It pauses threads by signals, and needs a GPU.
endif()
moraine_test(engine GPU SOURCES ${sources} USES moraine_engine moraine_standin)

add_executable(head_tool head_tool.cpp)
set_target_properties(head_tool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(head_tool PRIVATE -O0)
target_link_libraries(head_tool PRIVATE moraine_engine)
