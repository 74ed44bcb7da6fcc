add_subdirectory(core)

file(GLOB sources CONFIGURE_DEPENDS *.cpp journal/*.cpp)
pilot_library(coordinator
  SOURCES ${sources}
  PUBLIC pilot_bootstrap pilot_coordinator_core Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog_header_only PkgConfig::sqlite)
