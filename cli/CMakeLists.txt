file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
pilot_library(cli
  SOURCES block_options.cpp input_pump.cpp lifecycle.cpp node_role.cpp options.cpp overview.cpp
          private_pilot.cpp remote.cpp running.cpp spectator.cpp
          stop_signals.cpp target.cpp task_checks.cpp task_options.cpp terminal.cpp trial.cpp wording.cpp
          ${commands}
  PUBLIC pilot_client pilot_coordinator pilot_worker
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json Boost::headers cppzmq PkgConfig::hwloc
          PkgConfig::pmix SQLite::SQLite3)
set_source_files_properties(commands/version.cpp PROPERTIES
  COMPILE_DEFINITIONS PILOT_VERSION="${PROJECT_VERSION}")

add_executable(pilot main.cpp)
target_link_libraries(pilot PRIVATE pilot_cli)
pilot_configure(pilot)
set_target_properties(pilot PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS pilot)
