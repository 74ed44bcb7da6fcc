file(GLOB sources CONFIGURE_DEPENDS *.cpp)
pilot_library(common
  SOURCES ${sources}
  PUBLIC fmt::fmt
  PRIVATE Boost::filesystem PkgConfig::sodium Threads::Threads)
