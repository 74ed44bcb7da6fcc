file(GLOB sources CONFIGURE_DEPENDS *.cpp)
pilot_library(client
  SOURCES ${sources}
  PUBLIC pilot_proto)
