moraine_layer(placement SOURCES placement.cpp planning.cpp remote_stage.cpp stage.cpp workers.cpp
  USES moraine_models moraine_probe moraine_ranks)
moraine_compile_as_one(moraine_placement)
