moraine_layer(ranks SOURCES peer.cpp world.cpp USES moraine_compute PRIVATE moraine_digest)

# Only this module links MPI, and only a process that mpirun has started loads it. A name like moraine-*.so would have
# it taken for a GPU module.
if(MORAINE_MPI AND NOT WIN32)
  pkg_check_modules(openmpi QUIET IMPORTED_TARGET ompi-c)
endif()
if(TARGET PkgConfig::openmpi)
  add_library(moraine_mpi MODULE mpi_transport.cpp)
  set_target_properties(moraine_mpi PROPERTIES PREFIX "" OUTPUT_NAME mpi-transport)
  target_compile_definitions(moraine_mpi PRIVATE OMPI_SKIP_MPICXX)
  target_include_directories(moraine_mpi PRIVATE $<TARGET_PROPERTY:moraine_ranks,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(moraine_mpi PRIVATE PkgConfig::openmpi Threads::Threads)
elseif(MORAINE_MPI AND NOT WIN32)
  message(STATUS "Open MPI was not found, so this build cannot run under mpirun")
endif()
