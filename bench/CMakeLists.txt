add_executable(spawn_floor spawn_floor.cpp)
target_link_libraries(spawn_floor PRIVATE Threads::Threads)
pilot_configure(spawn_floor)

add_executable(provisioning provisioning.cpp)
target_link_libraries(provisioning PRIVATE pilot_coordinator_core)
pilot_configure(provisioning)
