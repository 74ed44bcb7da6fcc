pilot_library(client
  SOURCES client.cpp selector.cpp
  PUBLIC pilot_proto)
