pilot_library(worker_core
  SOURCES roster.cpp seating.cpp
  PUBLIC pilot_common)
