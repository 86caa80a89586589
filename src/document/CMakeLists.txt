moraine_layer(document SOURCES suggestion.cpp toml.cpp toml_edit.cpp
  USES moraine_base PkgConfig::tomlplusplus PRIVATE moraine_text)
moraine_compile_as_one(moraine_document)
