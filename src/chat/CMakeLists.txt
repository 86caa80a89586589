moraine_sanitize_unoptimised()
# Requests and events alone, so that the HTTP dialects and their fuzzer need no engine.
moraine_layer(conversation FOLDER chat SOURCES conversation.cpp USES moraine_text PRIVATE nlohmann_json::nlohmann_json)

add_library(moraine_chat STATIC
  answer.cpp defaults.cpp embedding.cpp frontend.cpp image_gate.cpp image_layout.cpp infill.cpp mmproj.cpp renderer.cpp
  reply_decoder.cpp steering.cpp transcript.cpp)
target_link_libraries(moraine_chat
  PUBLIC moraine_conversation moraine_engine moraine_reply PRIVATE moraine_image nlohmann_json::nlohmann_json)
moraine_compile_as_one(moraine_chat)
