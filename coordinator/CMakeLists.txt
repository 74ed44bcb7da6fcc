add_subdirectory(core)

pilot_library(coordinator
  SOURCES blocks.cpp catalog.cpp conversions.cpp coordinator.cpp gateway.cpp inquiries.cpp jobs_desk.cpp nodes.cpp
          keeper.cpp limbo.cpp ownership.cpp journal/damage.cpp journal/write_ahead_log.cpp state_directory.cpp switchboard.cpp journal/obstacles.cpp
          journal/database.cpp journal/jobs.cpp journal/journal.cpp journal/journal_thread.cpp
          journal/output_pages.cpp journal/recorder.cpp journal/reports.cpp journal/stored_fleet.cpp
          journal/schema.cpp journal/selection.cpp journal/spans.cpp journal/task_rows.cpp
  PUBLIC pilot_bootstrap pilot_coordinator_core Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog SQLite::SQLite3)
