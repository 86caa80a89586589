# What `cmake --install` lays out for Windows: one folder, which can be moved.

install(TARGETS moraine DESTINATION .)
foreach(module ${GPU_MODULES})
  if(TARGET moraine_${module})
    install(TARGETS moraine_${module} DESTINATION .)
  endif()
endforeach()
foreach(library ${WINDOWS_RUNTIME})
  cmake_path(GET library FILENAME name)
  install(FILES ${PROJECT_BINARY_DIR}/${name} DESTINATION .)
endforeach()

install(FILES README.md CHANGELOG.md LICENSE DESTINATION .)
install(DIRECTORY docs DESTINATION .)
foreach(package gcc-mingw-w64-base libboost-dev libcli11-dev libcurl4-openssl-dev libfmt-dev libgif-dev
                libjpeg62-turbo-dev libpcre2-dev libpng-dev libsentencepiece-dev libtomlplusplus-dev libutf8proc-dev
                libwebp-dev libxxhash-dev mingw-w64-common nlohmann-json3-dev zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/moraine/bundled RENAME ${package}.copyright)
endforeach()
