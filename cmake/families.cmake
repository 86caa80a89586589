# A family of models is a folder src/models/NAME with a model.cpp. It holds all that is its own, and gives each layer the
# files below. No list names the families: adding the folder is enough.
#
#   model.cpp, other *.cpp   models     architectures(): the GGUF architectures that it runs
#   tower.cpp                models     towers(): the vision towers that those take
#   convert*.cpp             hub        converters(): its safetensors checkpoints
#   standin*.cpp             standin    standins(): its files of random weights
#   compute/routines.h       compute    Routines: its own operations
#   compute/*.cpp, *.cu      cpu, gpu   the code of those that are not written once for both
#   check.cpp                check      checks(): samples of its operations, for the start-up check of a GPU
#
# Only model.cpp is required. Each function is in the namespace NAME, within that of its layer.

set(FAMILY_INCLUDE ${PROJECT_BINARY_DIR}/include/families)

# moraine_family_files(OUT PATTERN) lists the files that match within any family's folder.
function(moraine_family_files out pattern)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/models/*/${pattern})
  set(${out} ${files} PARENT_SCOPE)
endfunction()

# moraine_families_with(OUT FILE) lists the names of the families that have this file.
function(moraine_families_with out file)
  moraine_family_files(files ${file})
  list(TRANSFORM files REPLACE "^.*/([^/]+)/${file}$" "\\1")
  set(${out} ${files} PARENT_SCOPE)
endfunction()

# moraine_gather(TARGET FILE FUNCTION HEADER NAMESPACE TYPE) defines `std::vector<TYPE> all_FUNCTION()`, which HEADER
# declares. It joins what FUNCTION returns in each family that has FILE.
function(moraine_gather target file function header namespace type)
  moraine_families_with(families ${file})
  set(declarations "")
  foreach(family ${families})
    string(APPEND declarations "namespace ${family} { std::vector<${type}> ${function}(); }\n")
  endforeach()
  list(TRANSFORM families APPEND "::${function}()")
  list(JOIN families ", " calls)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/gather.cpp.in all_${function}.cpp @ONLY)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/all_${function}.cpp)
  target_include_directories(${target} PRIVATE ${FAMILY_INCLUDE})
endfunction()

# Makes the families' headers reachable from FAMILY_INCLUDE, and compute/family_routines.h with them.
function(moraine_link_families)
  file(MAKE_DIRECTORY ${FAMILY_INCLUDE}/models)
  moraine_families_with(families model.cpp)
  foreach(family ${families})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/models/${family} ${FAMILY_INCLUDE}/models/${family} SYMBOLIC)
  endforeach()

  moraine_families_with(families compute/routines.h)
  set(includes "")
  set(lists "")
  foreach(family ${families})
    string(APPEND includes "#include \"models/${family}/compute/routines.h\"\n")
    string(APPEND lists " + ${family}::Routines{}")
  endforeach()
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/family_routines.h.in ${FAMILY_INCLUDE}/compute/family_routines.h @ONLY)
endfunction()

moraine_link_families()
