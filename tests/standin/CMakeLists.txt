moraine_test(standin SOURCES layout_test.cpp standin_test.cpp USES moraine_standin)
