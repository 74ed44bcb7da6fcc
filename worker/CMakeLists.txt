add_subdirectory(core)

pilot_library(worker
  SOURCES agent.cpp attempt.cpp crew.cpp hardware.cpp link.cpp outbox.cpp part.cpp parts.cpp
          recipe.cpp streams.cpp supervisor.cpp task_environment.cpp topology.cpp uplink.cpp
          worker.cpp
          mpi/libraries.cpp mpi/meetings.cpp mpi/pmi1.cpp mpi/pmix_keys.cpp mpi/pmix_link.cpp
          mpi/pmix_server.cpp mpi/probe.cpp mpi/variables.cpp mpi/world.cpp
  PUBLIC pilot_proto pilot_worker_core
  PRIVATE PkgConfig::hwloc PkgConfig::pmix)
