moraine_test(standin SOURCES layout_test.cpp routing_test.cpp standin_test.cpp USES moraine_engine moraine_standin)
