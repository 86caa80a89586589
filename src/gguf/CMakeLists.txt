moraine_layer(gguf
  SOURCES cursor.cpp diagnosis.cpp header.cpp metadata.cpp mmproj_names.cpp names.cpp reader.cpp table_file.cpp writer.cpp
  USES moraine_platform moraine_quant)
moraine_compile_as_one(moraine_gguf)
