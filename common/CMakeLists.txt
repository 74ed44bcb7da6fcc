file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
pilot_library(common
  SOURCES ${sources}
  PUBLIC fmt::fmt Boost::headers
  PRIVATE PkgConfig::sodium Threads::Threads)
