# llama-cpp-python insists on building llama.cpp's library for command-line tools, which it never loads.
set(LLAMA_BUILD_COMMON OFF)

# Its time goes to ggml, so the rest is not worth optimising.
cmake_language(DEFER CALL target_compile_options llama PRIVATE -O1)
