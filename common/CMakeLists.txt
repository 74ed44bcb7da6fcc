file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
pilot_library(common
  SOURCES ${sources}
  PUBLIC fmt::fmt
  PRIVATE Boost::filesystem $<TARGET_NAME_IF_EXISTS:Boost::process> PkgConfig::sodium Threads::Threads)
