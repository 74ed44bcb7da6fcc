find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE pilot_cli GTest::gmock_main)
pilot_configure(unit_tests)
# Optimising the tests' own code would take longer than running it.
target_compile_options(unit_tests PRIVATE -O0)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)

# Without libFuzzer these are only compiled.
option(PILOT_FUZZ "Link the fuzzers with libFuzzer" OFF)
foreach(name messages parsers)
  if(PILOT_FUZZ)
    add_executable(${name}_fuzzer fuzz/${name}_fuzzer.cpp)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT fuzz/${name}_fuzzer.cpp)
    target_compile_options(${name}_fuzzer PRIVATE -O0)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE pilot_coordinator pilot_worker GTest::gmock spdlog::spdlog)
  pilot_configure(${name}_fuzzer)
endforeach()
