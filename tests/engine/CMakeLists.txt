file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
moraine_test(engine GPU SOURCES ${sources} USES moraine_engine moraine_standin)
