pilot_library(common
  SOURCES addresses.cpp command.cpp duration.cpp environment.cpp event_loop.cpp file.cpp host_list.cpp numbering.cpp placeholders.cpp
          process_tree.cpp range_set.cpp size.cpp spawn.cpp system.cpp text.cpp
  PUBLIC fmt::fmt
  PRIVATE Boost::filesystem Threads::Threads)
