moraine_layer(plan SOURCES candidates.cpp effort.cpp fit.cpp pcs.cpp plan.cpp search.cpp USES moraine_compute)
moraine_compile_as_one(moraine_plan)
