moraine_test(chat SOURCES renderer_test.cpp transcript_test.cpp USES moraine_chat moraine_image)
