moraine_family_files(family_sources standin*.cpp)
moraine_layer(standin
  SOURCES blocks.cpp chain.cpp head.cpp head_file.cpp layout.cpp mix.cpp mtp_head.cpp noise.cpp rounding.cpp shape.cpp
          shards.cpp standin.cpp tower.cpp vocabulary.cpp ${family_sources}
  USES moraine_gguf)
moraine_gather(moraine_standin standin.cpp standins standin/families.h moraine::standin StandIn)
moraine_family_files(heads standin_head.cpp)
moraine_compile_as_one(moraine_standin APART head_file.cpp ${heads})
