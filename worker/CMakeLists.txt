add_subdirectory(core)

pilot_library(worker
  SOURCES agent.cpp attempt.cpp crew.cpp link.cpp outbox.cpp recipe.cpp supervisor.cpp
          task_environment.cpp topology.cpp uplink.cpp worker.cpp
  PUBLIC pilot_proto pilot_worker_core
  PRIVATE PkgConfig::hwloc)
