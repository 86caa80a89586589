moraine_layer(probe SOURCES notebook.cpp prober.cpp timings.cpp USES moraine_check moraine_cpu moraine_disk moraine_plan)
moraine_compile_as_one(moraine_probe)
