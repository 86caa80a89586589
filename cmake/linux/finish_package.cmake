# cpack runs this on each package's tree before it packs that.

cmake_policy(VERSION 3.22)

# Takes the notice that a library's licence asks for from its Debian package.
function(moraine_copy_notice library folder)
  cmake_path(GET library FILENAME name)
  execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${folder}/${package}.copyright)
  else()
    message(WARNING "Found no licence notice for ${name}. Add it before you pass the package on.")
  endif()
endfunction()

# A package brings the libraries that a system may lack, or have in another version. It leaves to the system those
# that every one has, those that get security updates, and the GPU's runtime, which must suit the driver.
function(moraine_bundle_libraries root)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${root}/lib/moraine/moraine RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|tinfo|udev|z|curl|ssl|crypto)\\.so")
  set(notices ${root}/share/doc/moraine/bundled)
  file(MAKE_DIRECTORY ${root}/lib/moraine/bundled ${notices})
  foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    file(REAL_PATH ${library} file)
    file(COPY_FILE ${file} ${root}/lib/moraine/bundled/${name})
    moraine_copy_notice(${file} ${notices})
  endforeach()
endfunction()

set(root ${CPACK_TEMPORARY_DIRECTORY})
if(CPACK_GENERATOR STREQUAL "DEB")
  # Debian's zsh looks in site-functions only under /usr/local.
  file(RENAME ${root}/usr/share/zsh/site-functions ${root}/usr/share/zsh/vendor-completions)
  moraine_bundle_libraries(${root}/usr)
  # CPack has no other way to pass dpkg-shlibdeps an option. The modules and the bundled libraries have no search path
  # of their own, and would make the package depend on the system's copies.
  set(SHLIBDEPS_EXECUTABLE dpkg-shlibdeps -L${CMAKE_CURRENT_LIST_DIR}/shlibs.local -l/usr/lib/moraine/bundled)
else()
  moraine_bundle_libraries(${root})
endif()
# The builder's umask must not decide who can run the program.
execute_process(COMMAND chmod -R u+rwX,go+rX,go-w ${root} COMMAND_ERROR_IS_FATAL ANY)
