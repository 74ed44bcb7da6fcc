file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
pilot_library(coordinator_core
  SOURCES ${sources}
  PUBLIC pilot_common Boost::headers)
