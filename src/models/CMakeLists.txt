file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
list(FILTER sources EXCLUDE REGEX "/(check|convert[^/]*|standin[^/]*)\\.cpp$")  # See cmake/families.cmake.
moraine_layer(models SOURCES ${sources} USES moraine_experts moraine_gguf moraine_image)
moraine_gather(moraine_models model.cpp architectures models/architectures.h moraine::models KnownArchitecture)
moraine_gather(moraine_models tower.cpp towers models/tower.h moraine::models KnownTower)
moraine_compile_as_one(moraine_models APART drafters/dflash.cpp drafters/dspark.cpp drafters/embedder.cpp)
