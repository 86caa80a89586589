file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
moraine_layer(models SOURCES ${sources} USES moraine_experts moraine_gguf)
