add_subdirectory(core)

file(GLOB sources CONFIGURE_DEPENDS *.cpp mpi/*.cpp staging/*.cpp)
pilot_library(worker
  SOURCES ${sources}
  PUBLIC pilot_proto pilot_worker_core
  PRIVATE PkgConfig::hwloc PkgConfig::pmix util)
