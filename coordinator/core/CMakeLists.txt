pilot_library(coordinator_core
  SOURCES dispatcher.cpp fleet.cpp invariants.cpp placement.cpp queue.cpp
  PUBLIC pilot_common)
