# What `cmake --install` lays out. No file names the prefix, so the tree can be moved. The program and the library find
# the GPU modules beside their real files, so all of them share one folder, and links lead there.

include(CMakePackageConfigHelpers)

set(home lib/moraine)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(staging ${PROJECT_BINARY_DIR}/install)

function(moraine_install_link folder name target)
  file(MAKE_DIRECTORY ${staging})
  file(CREATE_LINK ${target} ${staging}/${name} SYMBOLIC)
  install(FILES ${staging}/${name} DESTINATION ${folder})
endfunction()

# The packages put libraries in `bundled`. The older kind of search path also serves those that they need in turn, and
# the modules. Linking with it from the start spares the padding that CMake would add, which means "the current folder".
set_target_properties(moraine moraine_library PROPERTIES
  INSTALL_RPATH $ORIGIN/bundled INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
target_link_options(moraine PRIVATE LINKER:--disable-new-dtags)
target_link_options(moraine_library PRIVATE LINKER:--disable-new-dtags)

install(TARGETS moraine DESTINATION ${home})
moraine_install_link(bin moraine ../${home}/moraine)
foreach(module ${GPU_MODULES} mpi)
  if(TARGET moraine_${module})
    install(TARGETS moraine_${module} DESTINATION ${home})
  endif()
endforeach()
# ROCm lies outside the loader's folders. A release finds it in its usual place, wherever the builder has its copy.
if(TARGET moraine_hip AND HIP_RUNTIME MATCHES /moraine-dev/)
  set_target_properties(moraine_hip PROPERTIES INSTALL_RPATH /opt/rocm/lib)
elseif(TARGET moraine_hip)
  set_target_properties(moraine_hip PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
if(MORAINE_GPU_SLICE AND TARGET moraine_cuda)
  set_target_properties(moraine_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

get_target_property(soversion moraine_library SOVERSION)
install(TARGETS moraine_library EXPORT Moraine LIBRARY DESTINATION ${home} NAMELINK_SKIP)
moraine_install_link(lib libmoraine.so.${soversion} moraine/libmoraine.so.${soversion})
moraine_install_link(lib libmoraine.so libmoraine.so.${soversion})
install(FILES src/moraine/moraine.h DESTINATION include/moraine)
install(EXPORT Moraine NAMESPACE Moraine:: FILE MoraineConfig.cmake DESTINATION lib/cmake/Moraine)
write_basic_package_version_file(${staging}/MoraineConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${staging}/MoraineConfigVersion.cmake DESTINATION lib/cmake/Moraine)

install(FILES ${packaging}/completions/moraine.bash DESTINATION share/bash-completion/completions RENAME moraine)
install(FILES ${packaging}/completions/moraine.zsh DESTINATION share/zsh/site-functions RENAME _moraine)
install(FILES ${packaging}/completions/moraine.fish DESTINATION share/fish/vendor_completions.d)
install(FILES ${packaging}/moraine@.service DESTINATION lib/systemd/system)

install(FILES LICENSE DESTINATION share/doc/moraine RENAME copyright)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/moraine)
install(DIRECTORY docs examples DESTINATION share/doc/moraine PATTERN build EXCLUDE)
install(FILES ${packaging}/nginx.conf DESTINATION share/doc/moraine/packaging)

# An installation through sudo leaves this file to root, and then the user's next one could not write it.
install(CODE "file(REMOVE [[${PROJECT_BINARY_DIR}/install_manifest.txt]])")
