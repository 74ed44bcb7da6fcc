find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Protobuf CONFIG QUIET) # newer ones bring their own, which knows of Abseil
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(pugixml REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(cppzmq REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(pmix REQUIRED IMPORTED_TARGET pmix>=4.2)
# It would put its own folder ahead of the program's search path.
set_property(TARGET PkgConfig::pmix PROPERTY INTERFACE_LINK_OPTIONS "")
pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent_core)
pkg_check_modules(rapidjson REQUIRED IMPORTED_TARGET RapidJSON>=1.1)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)

# Only Boost's headers are used, and conda-forge's package of those has no file for CMake.
find_path(BOOST_INCLUDE_DIR boost/asio/readable_pipe.hpp REQUIRED)
add_library(Boost::headers INTERFACE IMPORTED)
target_include_directories(Boost::headers INTERFACE ${BOOST_INCLUDE_DIR})

# libcsv describes itself neither to CMake nor to pkg-config.
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
add_library(libcsv UNKNOWN IMPORTED)
set_target_properties(libcsv PROPERTIES
  IMPORTED_LOCATION ${CSV_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${CSV_INCLUDE_DIR})

# What libpmix itself needs may lie under another prefix than it does.
target_link_options(PkgConfig::pmix INTERFACE LINKER:-rpath-link,${libevent_LIBDIR})

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
