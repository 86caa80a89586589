# The targets of linux/libraries.cmake, from Debian's headers and from the sources that scripts/install-windows fetches.

enable_language(C RC)
set(CMAKE_C_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
find_path(WINDOWS_SOURCES curl/lib/url.c HINTS $ENV{XDG_CACHE_HOME} $ENV{HOME}/.cache PATH_SUFFIXES moraine-dev/windows
  REQUIRED)
add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN NOMINMAX)

# /usr/include itself would bring Linux's C library.
set(headers ${PROJECT_BINARY_DIR}/include/debian)
file(MAKE_DIRECTORY ${headers})
foreach(name boost CLI fmt nlohmann toml++ xxhash.h)
  file(CREATE_LINK /usr/include/${name} ${headers}/${name} SYMBOLIC)
endforeach()
foreach(name Boost::headers CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::xxhash)
  add_library(${name} INTERFACE IMPORTED)
  target_include_directories(${name} INTERFACE ${headers})
endforeach()
target_compile_definitions(PkgConfig::xxhash INTERFACE XXH_INLINE_ALL)

add_library(Threads::Threads INTERFACE IMPORTED)
link_libraries(pthread)

# moraine_borrow(ALIAS SOURCES ... INCLUDES ... [DEFINES ...] [PRIVATE definitions]) compiles another project's library.
function(moraine_borrow alias)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;INCLUDES;DEFINES;PRIVATE")
  string(MAKE_C_IDENTIFIER ${alias} name)
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${arg_SOURCES})
  add_library(${alias} ALIAS ${name})
  target_include_directories(${name} SYSTEM PUBLIC ${arg_INCLUDES})
  target_compile_definitions(${name} PUBLIC ${arg_DEFINES} PRIVATE ${arg_PRIVATE})
  target_compile_options(${name} PRIVATE -w)
endfunction()

set(own ${PROJECT_BINARY_DIR}/borrowed)
moraine_borrow(fmt::fmt SOURCES ${WINDOWS_SOURCES}/fmtlib/src/format.cc INCLUDES ${headers})

file(CONFIGURE OUTPUT ${own}/toml.cpp CONTENT "#define TOML_IMPLEMENTATION\n#include <toml++/toml.h>\n")
moraine_borrow(PkgConfig::tomlplusplus SOURCES ${own}/toml.cpp INCLUDES ${headers}
  DEFINES TOML_HEADER_ONLY=0 TOML_ENABLE_WINDOWS_COMPAT=0)

moraine_borrow(PkgConfig::UTF8PROC SOURCES ${WINDOWS_SOURCES}/utf8proc/utf8proc.c INCLUDES ${WINDOWS_SOURCES}/utf8proc
  DEFINES UTF8PROC_STATIC)

set(pcre2 ${WINDOWS_SOURCES}/pcre2/src)
configure_file(${pcre2}/pcre2.h.generic ${own}/pcre2/pcre2.h COPYONLY)
configure_file(${pcre2}/config.h.generic ${own}/pcre2/config.h COPYONLY)
configure_file(${pcre2}/pcre2_chartables.c.dist ${own}/pcre2/chartables.c COPYONLY)
file(GLOB sources ${pcre2}/pcre2_*.c)
list(FILTER sources EXCLUDE REGEX "_(dftables|fuzzsupport|jit_match|jit_misc|jit_test|printint|ucptables)\\.c$")
moraine_borrow(PkgConfig::PCRE2 SOURCES ${sources} ${own}/pcre2/chartables.c INCLUDES ${own}/pcre2 ${pcre2}
  DEFINES PCRE2_STATIC PRIVATE HAVE_CONFIG_H HAVE_MEMMOVE PCRE2_CODE_UNIT_WIDTH=8 SUPPORT_JIT SUPPORT_UNICODE)

# The processor without the trainer. Its folder has headers with common names, so others get only the public one.
set(pieces ${WINDOWS_SOURCES}/sentencepiece)
configure_file(${pieces}/config.h.in ${own}/sentencepiece/private/config.h @ONLY)
configure_file(${pieces}/src/sentencepiece_processor.h ${own}/sentencepiece/sentencepiece_processor.h COPYONLY)
set(sources bpe_model char_model error filesystem model_factory model_interface normalizer sentencepiece_processor
  unigram_model util word_model builtin_pb/sentencepiece.pb builtin_pb/sentencepiece_model.pb ../third_party/absl/flags/flag)
list(TRANSFORM sources REPLACE ".+" "${pieces}/src/\\0.cc")
file(GLOB protobuf ${pieces}/third_party/protobuf-lite/*.cc)
moraine_borrow(PkgConfig::sentencepiece SOURCES ${sources} ${protobuf} INCLUDES ${own}/sentencepiece
  PRIVATE HAVE_PTHREAD=1 _USE_INTERNAL_STRING_VIEW)
target_include_directories(PkgConfig__sentencepiece PRIVATE ${own}/sentencepiece/private ${pieces} ${pieces}/src
  ${pieces}/src/builtin_pb ${pieces}/third_party ${pieces}/third_party/protobuf-lite)
set_target_properties(PkgConfig__sentencepiece PROPERTIES CXX_STANDARD 17)
target_compile_options(PkgConfig__sentencepiece PRIVATE -O1)

include(${CMAKE_CURRENT_LIST_DIR}/image_libraries.cmake)

# With Windows' own TLS and certificates.
set(curl ${WINDOWS_SOURCES}/curl)
file(GLOB_RECURSE sources ${curl}/lib/*.c)
# These would be empty, and each reads all of Windows' headers.
list(FILTER sources EXCLUDE REGEX "/vssh/|/vquic/curl_|/vtls/(bearssl|gskit|gtls|mbedtls.*|nss|openssl|rustls|sectransp|wolfssl)\\.c")
list(FILTER sources EXCLUDE REGEX "/(amigaos|asyn-ares|c-hyper|dict|ftp.*|gopher|imap|krb5|.*ldap|mqtt|pingpong|pop3|psl|rtsp)\\.c")
list(FILTER sources EXCLUDE REGEX "/(.*gssapi|.*gsasl|curl_rtmp|http2|hostip4|idn_win32|memdebug|smb|smtp|telnet|tftp)\\.c")
moraine_borrow(CURL::libcurl SOURCES ${sources} INCLUDES ${curl}/include DEFINES CURL_STATICLIB
  PRIVATE BUILDING_LIBCURL ENABLE_IPV6 HTTP_ONLY USE_SCHANNEL USE_WINDOWS_SSPI)
target_include_directories(CURL__libcurl PRIVATE ${curl}/lib)
target_link_libraries(CURL__libcurl PRIVATE bcrypt crypt32 ws2_32)

if(MORAINE_TESTS)
  set(test /usr/src/googletest/googletest)
  set(mock /usr/src/googletest/googlemock)
  moraine_borrow(GTest::gmock SOURCES ${test}/src/gtest-all.cc ${mock}/src/gmock-all.cc
    INCLUDES ${test}/include ${mock}/include ${test} ${mock})
  target_compile_options(GTest__gmock PRIVATE -O0)
  moraine_borrow(GTest::gtest_main SOURCES ${test}/src/gtest_main.cc INCLUDES ${test}/include)
  target_link_libraries(GTest__gtest_main PUBLIC GTest::gmock)
endif()

# One copy of the C++ runtime serves the program and its GPU modules, between which exceptions pass.
set(WINDOWS_RUNTIME /usr/lib/gcc/x86_64-w64-mingw32/12-posix/libgcc_s_seh-1.dll
  /usr/lib/gcc/x86_64-w64-mingw32/12-posix/libstdc++-6.dll /usr/x86_64-w64-mingw32/lib/libwinpthread-1.dll)
foreach(library ${WINDOWS_RUNTIME})
  cmake_path(GET library FILENAME name)
  if(${library} IS_NEWER_THAN ${PROJECT_BINARY_DIR}/${name})
    execute_process(COMMAND x86_64-w64-mingw32-strip ${library} -o ${PROJECT_BINARY_DIR}/${name} COMMAND_ERROR_IS_FATAL ANY)
  endif()
  file(COPY ${PROJECT_BINARY_DIR}/${name} DESTINATION ${PROJECT_BINARY_DIR}/tests)
endforeach()

# Every program gets the manifest.
configure_file(${PROJECT_SOURCE_DIR}/packaging/windows/moraine.rc.in moraine.rc @ONLY)
add_library(moraine_resources OBJECT ${PROJECT_BINARY_DIR}/moraine.rc)
link_libraries("$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:$<TARGET_OBJECTS:moraine_resources>>" moraine_resources)
