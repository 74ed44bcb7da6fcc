pilot_library(coordinator_core
  SOURCES dispatcher.cpp fleet.cpp gang.cpp gang_life.cpp gang_placement.cpp guests.cpp
          invariants.cpp layout.cpp placement.cpp queue.cpp
  PUBLIC pilot_common)
