# Settings for `cpack`, which makes a .deb and a tarball of what install.cmake lays out.

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_FILE_NAME moraine-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Moraine authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runs Mixture-of-Experts language models larger than graphics memory")
set(CPACK_PACKAGE_DESCRIPTION "Reads GGUF files and divides a model's experts between GPU and CPU.
Serves OpenAI's and Anthropic's APIs. Includes a C++ library.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/finish_package.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(HIP_TARGETS)  # No package provides a runtime in this folder, so it stays optional.
  cmake_path(GET HIP_RUNTIME PARENT_PATH CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS)
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)  # For downloads. libcurl only recommends it.

include(CPack)
