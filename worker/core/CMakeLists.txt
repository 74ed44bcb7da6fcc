pilot_library(worker_core
  SOURCES roster.cpp
  PUBLIC pilot_common)
