moraine_sanitize_unoptimised()
moraine_layer(dialects
  FOLDER server/dialects
  SOURCES
    api_error.cpp batch_writer.cpp chat_completions.cpp choice_writer.cpp completions.cpp content.cpp
    content_reader.cpp custom_input.cpp embeddings.cpp field.cpp json_text.cpp llama.cpp llama_writer.cpp messages.cpp
    messages_writer.cpp models.cpp ollama.cpp ollama_writer.cpp openai.cpp part_writer.cpp reading.cpp responses.cpp
    responses_writer.cpp
  USES moraine_base moraine_conversation nlohmann_json::nlohmann_json
  PRIVATE Boost::headers)
moraine_compile_as_one(moraine_dialects APART messages.cpp responses.cpp responses_writer.cpp)
