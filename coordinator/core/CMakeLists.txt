pilot_library(coordinator_core
  SOURCES dispatcher.cpp fleet.cpp gang.cpp gang_life.cpp gang_placement.cpp guests.cpp
          health.cpp invariants.cpp layout.cpp placement.cpp queue.cpp reservation.cpp
  PUBLIC pilot_common)
