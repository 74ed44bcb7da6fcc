add_subdirectory(agent/core)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/worker/agent/core/")
pilot_library(worker
  SOURCES ${sources}
  PUBLIC pilot_proto pilot_worker_core
  PRIVATE PkgConfig::hwloc PkgConfig::pmix util)
