add_executable(image_to_ppm image_to_ppm.cpp)
set_target_properties(image_to_ppm PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(image_to_ppm PRIVATE moraine_image)

moraine_fuzzer(image SOURCES image_fuzzer.cpp USES moraine_image)
