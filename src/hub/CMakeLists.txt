moraine_sanitize_unoptimised()
moraine_family_files(family_sources convert*.cpp)
moraine_layer(hub
  SOURCES architectures.cpp backoff.cpp catalogue.cpp checkpoint.cpp checksum.cpp config.cpp convert.cpp download.cpp
          folders.cpp foreign_models.cpp hf_cache.cpp hf_settings.cpp hub.cpp json.cpp layer_mapping.cpp
          local_models.cpp mapping.cpp pooling.cpp preview.cpp records.cpp reference.cpp repository.cpp tower_mapping.cpp vocabulary.cpp
          ${family_sources}
  USES moraine_gguf
  PRIVATE moraine_document moraine_http nlohmann_json::nlohmann_json moraine_digest)
moraine_gather(moraine_hub convert.cpp converters hub/converter.h moraine::hub Converter)
moraine_compile_as_one(moraine_hub)
