file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
pilot_library(cli
  SOURCES ${sources}
  PUBLIC pilot_client pilot_coordinator pilot_worker
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json Boost::headers cppzmq PkgConfig::hwloc
          PkgConfig::pmix SQLite::SQLite3)
set_source_files_properties(commands/version.cpp PROPERTIES
  COMPILE_DEFINITIONS PILOT_VERSION="${PROJECT_VERSION}")

add_executable(pilot main.cpp)
target_link_libraries(pilot PRIVATE pilot_cli)
pilot_configure(pilot)
set_target_properties(pilot PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# A copy on another machine has its libraries here. Unlike RUNPATH, RPATH serves theirs too.
set_target_properties(pilot PROPERTIES BUILD_RPATH $ORIGIN/../lib/pilot INSTALL_RPATH $ORIGIN/../lib/pilot
                      INSTALL_RPATH_USE_LINK_PATH ON)
target_link_options(pilot PRIVATE LINKER:--disable-new-dtags)
install(TARGETS pilot)
