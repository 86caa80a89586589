moraine_layer(plan SOURCES candidates.cpp effort.cpp fit.cpp pcs.cpp plan.cpp search.cpp USES moraine_compute)
