moraine_layer(experts
  SOURCES cache.cpp cpu_queue.cpp demand.cpp exclusive_policy.cpp expert_gpu.cpp history.cpp host_cache.cpp host_store.cpp
          layer.cpp lookahead.cpp mailbox.cpp resident_store.cpp row_splitter.cpp splitter.cpp
          tiered_long_transfers.cpp tiered_prompt.cpp tiered_step.cpp tiered_store.cpp uploader.cpp
  USES moraine_cpu moraine_disk moraine_plan)
moraine_compile_as_one(moraine_experts)
