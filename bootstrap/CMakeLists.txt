file(GLOB site_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/sites/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${site_files})
foreach(path ${site_files})
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND SHIPPED_SITES "{.name = \"${name}\", .text = R\"toml(${text})toml\"},")
endforeach()
configure_file(shipped_sites.cpp.in shipped_sites.cpp @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
pilot_library(bootstrap
  SOURCES ${sources} ${CMAKE_CURRENT_BINARY_DIR}/shipped_sites.cpp
  PUBLIC pilot_proto
  PRIVATE pugixml::pugixml)
# Its headers alone: each shared library slows the start of every command.
target_include_directories(pilot_bootstrap SYSTEM PRIVATE
  $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
