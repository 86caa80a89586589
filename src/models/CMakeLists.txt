file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
moraine_layer(models SOURCES ${sources} USES moraine_experts moraine_gguf)
moraine_compile_as_one(moraine_models
  APART drafters/dflash.cpp drafters/dspark.cpp drafters/embedder.cpp muse_glimmer.cpp qwen4exp.cpp)
