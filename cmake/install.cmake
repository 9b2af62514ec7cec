# What `cmake --install` installs, and the .deb that `cpack` makes of the same files.

install(TARGETS postern)
install(FILES README.md SECURITY.md CONTRIBUTING.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN *.in EXCLUDE)
install(DIRECTORY contrib DESTINATION ${CMAKE_INSTALL_DOCDIR}
  PATTERN completion EXCLUDE PATTERN quickstart EXCLUDE PATTERN install-packages EXCLUDE)
install(FILES contrib/systemd/postern.service DESTINATION lib/systemd/system)

set(share ${CMAKE_INSTALL_DATADIR})
install(FILES contrib/completion/postern.bash DESTINATION ${share}/bash-completion/completions
  RENAME postern)
install(FILES contrib/completion/postern.fish DESTINATION ${share}/fish/vendor_completions.d)
# Debian's zsh looks in one folder under /usr/local and in another under /usr.
foreach(folder site-functions vendor-completions)
  install(FILES contrib/completion/postern.zsh DESTINATION ${share}/zsh/${folder} RENAME _postern)
endforeach()

# The manual page is written from the --help of the binary, which therefore has to run here.
if(NOT CMAKE_CROSSCOMPILING AND NOT POSTERN_SANITIZE)
  set(manual_sources ${PROJECT_SOURCE_DIR}/cmake/manual.sh ${PROJECT_SOURCE_DIR}/docs/postern.1.in)
  set_property(TARGET postern APPEND PROPERTY LINK_DEPENDS ${manual_sources})
  add_custom_command(TARGET postern POST_BUILD
    COMMAND sh ${manual_sources} $<TARGET_FILE:postern> ${PROJECT_BINARY_DIR}/postern.1 VERBATIM)
  install(FILES ${PROJECT_BINARY_DIR}/postern.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The postern authors")
set(CPACK_PACKAGE_DESCRIPTION "Puts any MCP server behind OAuth, with accounts, sign-in and consent.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, passwd")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "procps, sqlite3")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "npm, caddy | nginx")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/cmake/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
