moraine_layer(experts
  SOURCES cache.cpp cpu_queue.cpp demand.cpp history.cpp host_store.cpp keeper.cpp layer.cpp link.cpp mailbox.cpp
          planning.cpp resident_store.cpp shelf.cpp site.cpp splitter.cpp station.cpp tiered_prompt.cpp tiered_store.cpp
  USES moraine_probe)
moraine_compile_as_one(moraine_experts)
