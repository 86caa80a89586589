moraine_layer(image
  SOURCES exif.cpp gif.cpp image.cpp jpeg.cpp png.cpp resize.cpp webp.cpp
  USES moraine_base
  PRIVATE GIF::GIF JPEG::JPEG PkgConfig::webp PkgConfig::xxhash PNG::PNG)
moraine_compile_as_one(moraine_image)
target_compile_options(moraine_image PRIVATE -O3)  # For the vectoriser.
