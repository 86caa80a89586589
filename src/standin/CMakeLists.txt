moraine_layer(standin
  SOURCES chain.cpp head.cpp layout.cpp mix.cpp noise.cpp rounding.cpp shape.cpp shards.cpp standin.cpp vocabulary.cpp
          heads/dflash.cpp heads/dspark.cpp heads/head_file.cpp heads/mtp.cpp
          models/blocks.cpp models/deepseek.cpp models/flash_next.cpp models/glimmer.cpp models/qwen.cpp
  USES moraine_gguf)
moraine_compile_as_one(moraine_standin
  APART heads/dspark.cpp heads/head_file.cpp models/flash_next.cpp models/glimmer.cpp)
