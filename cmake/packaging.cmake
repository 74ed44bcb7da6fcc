# What is installed beside the program and the client library, and the packages made of it all.
include(GNUInstallDirs)

# describe(FILE DESTINATION ARGUMENT...) installs what `pilot ARGUMENT...` prints.
function(describe file destination)
  set(output ${PROJECT_BINARY_DIR}/share/${file})
  add_custom_command(OUTPUT ${output} COMMAND pilot ${ARGN} > ${output} DEPENDS pilot VERBATIM)
  add_custom_target(describe_${file} ALL DEPENDS ${output})
  install(FILES ${output} DESTINATION ${CMAKE_INSTALL_DATADIR}/${destination})
endfunction()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
describe(pilot.1 man/man1 manual)
describe(pilot.bash bash-completion/completions completion bash)
describe(_pilot zsh/site-functions completion zsh)
# Under /usr, Debian's zsh looks only here.
install(FILES ${PROJECT_BINARY_DIR}/share/_pilot DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)

install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(DIRECTORY integrations sites DESTINATION ${CMAKE_INSTALL_DATADIR}/pilot USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)

if(PILOT_CARRY_LIBRARIES)
  install(CODE "cmake_policy(VERSION ${CMAKE_VERSION})")
  # These belong with the machine's own loader.
  install(RUNTIME_DEPENDENCY_SET carried DESTINATION lib/pilot
    PRE_EXCLUDE_REGEXES "^ld-" "^ld64\\." "^lib(c|m|dl|pthread|rt|resolv|util|anl)\\.so"
    DIRECTORIES ${hwloc_LIBDIR} ${pmix_LIBDIR})
  install(DIRECTORY ${pmix_LIBDIR}/pmix DESTINATION lib/pilot FILES_MATCHING PATTERN *.so)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/licenses TYPE DOC OPTIONAL) # from scripts/package
  # libstdc++ comes with 20 MB for debuggers.
  install(CODE "file(GLOB runtime \${CMAKE_INSTALL_PREFIX}/lib/pilot/libstdc++.so.*.*)
    execute_process(COMMAND ${CMAKE_STRIP} --strip-debug \${runtime} COMMAND_ERROR_IS_FATAL ANY)")
  # They must not look into folders of the machine that has built them.
  install(CODE [[
    function(search_in path file)
      execute_process(COMMAND patchelf --force-rpath --set-rpath ${path} ${CMAKE_INSTALL_PREFIX}/${file}
                      COMMAND_ERROR_IS_FATAL ANY)
    endfunction()
    search_in($ORIGIN/../lib/pilot bin/pilot)
    search_in($ORIGIN/pilot lib/libpilot-client.so)
  ]])
endif()

set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Streams many tasks and MPI programs through one batch job")
set(CPACK_PACKAGE_CONTACT "The pilot project")
set(CPACK_PACKAGE_FILE_NAME pilot-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
if(NOT PILOT_CARRY_LIBRARIES) # stripping can break what patchelf has touched
  set(CPACK_STRIP_FILES ON)
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_NAME pilotjob) # Debian's "pilot" is a file browser
set(CPACK_DEBIAN_PACKAGE_CONFLICTS pilot)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
