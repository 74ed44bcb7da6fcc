file(GLOB sources CONFIGURE_DEPENDS *.cpp)
pilot_library(worker_core
  SOURCES ${sources}
  PUBLIC pilot_common)
