file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
moraine_test(gpu GPU SOURCES ${sources} USES moraine_check)
