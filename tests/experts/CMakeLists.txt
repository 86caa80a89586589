moraine_test(experts GPU SOURCES cache_test.cpp disk_policy_test.cpp disk_test.cpp splitter_test.cpp tiered_store_test.cpp
  USES moraine_experts moraine_probe)
