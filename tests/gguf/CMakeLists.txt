moraine_test(gguf SOURCES files_test.cpp header_test.cpp metadata_test.cpp property_test.cpp USES moraine_gguf)
moraine_fuzzer(gguf SOURCES header_fuzzer.cpp USES moraine_gguf)
