file(GLOB sources CONFIGURE_DEPENDS *.cpp job/*.cpp)
pilot_library(client
  SOURCES ${sources}
  PUBLIC pilot_proto
  PRIVATE libcsv nlohmann_json::nlohmann_json)

# For other programs: find_package(pilot), and link to pilot::client.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
add_library(pilot_session SHARED library/session.cpp library/summaries.cpp)
pilot_configure(pilot_session)
target_link_libraries(pilot_session PRIVATE pilot_client nlohmann_json::nlohmann_json)
target_link_options(pilot_session PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map LINKER:--disable-new-dtags)
target_include_directories(pilot_session INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
# A linker with a sysroot, as conda's, does not follow the library's own search path.
target_link_options(pilot_session INTERFACE LINKER:--allow-shlib-undefined)
if(PILOT_CARRY_LIBRARIES)
  # A program loads libstdc++ before our libraries do, and the system's may be too old for them.
  target_link_options(pilot_session INTERFACE "$<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/lib/pilot>")
endif()
target_compile_features(pilot_session INTERFACE cxx_std_17)
set_target_properties(pilot_session PROPERTIES
  OUTPUT_NAME pilot-client EXPORT_NAME client VERSION ${PROJECT_VERSION} SOVERSION 1
  BUILD_WITH_INSTALL_RPATH ON)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/pilot)
write_basic_package_version_file(pilotConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS pilot_session EXPORT pilot INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT pilot FILE pilotConfig.cmake NAMESPACE pilot:: DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pilotConfigVersion.cmake DESTINATION ${package})
install(DIRECTORY include/ TYPE INCLUDE)
