file(GLOB sources CONFIGURE_DEPENDS *.cpp)
moraine_layer(check SOURCES ${sources} USES moraine_compute moraine_cpu)
moraine_compile_as_one(moraine_check)
