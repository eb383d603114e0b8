# `cmake --install` installs the component `program`. The Debian package, made by `cpack`, adds the
# component `service`, whose files have fixed paths and would overwrite an operator's own.
include(GNUInstallDirs)
set(package_sources ${PROJECT_SOURCE_DIR}/config/package)
set(package_made ${PROJECT_BINARY_DIR}/package)

configure_file(${package_sources}/pgbraid.1 ${package_made}/pgbraid.1 @ONLY)
file(ARCHIVE_CREATE OUTPUT ${package_made}/pgbraid.1.gz PATHS ${package_made}/pgbraid.1
  FORMAT raw COMPRESSION GZip)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS pgbraid COMPONENT program)
install(FILES ${package_made}/pgbraid.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY docs/ TYPE DOC)
install(FILES CHANGELOG.md SECURITY.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(FILES config/alerts.yml config/grafana-dashboard.json config/prometheus.yml
  DESTINATION ${CMAKE_INSTALL_DATADIR}/pgbraid)

# The service's configuration is the repository's, with the paths of an installed system.
file(READ config/pgbraid.ini ini)
string(REGEX REPLACE "^[^\n]*\n; docs/"
  "; After a change: systemctl reload pgbraid\n; /usr/share/doc/pgbraid/" ini "${ini}")
string(REPLACE "= config/" "= /etc/pgbraid/" ini "${ini}")
string(REGEX REPLACE "(\nlisten_port[^\n]*)" "\\1\nunix_socket_dir = /run/pgbraid" ini "${ini}")
file(CONFIGURE OUTPUT ${package_made}/pgbraid.ini CONTENT "@ini@" @ONLY)
# Only the comments: a user who was added for a trial must not be shipped.
file(READ config/userlist.txt userlist)
string(REGEX REPLACE "\n[^;\n][^\n]*" "" userlist "\n${userlist}")
string(STRIP "${userlist}" userlist)
file(CONFIGURE OUTPUT ${package_made}/userlist.txt CONTENT "@userlist@\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS config/pgbraid.ini)

set(service COMPONENT service EXCLUDE_FROM_ALL)
install(FILES ${package_made}/pgbraid.ini ${package_made}/userlist.txt DESTINATION /etc/pgbraid
  PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ ${service})
install(FILES ${package_sources}/pgbraid.service DESTINATION lib/systemd/system ${service})
install(PROGRAMS ${package_sources}/upgrade-service DESTINATION share/pgbraid ${service})
install(FILES ${package_sources}/sysusers.conf DESTINATION lib/sysusers.d RENAME pgbraid.conf
  ${service})

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS
  ${PROJECT_BINARY_DIR} pgbraid program /
  ${PROJECT_BINARY_DIR} pgbraid service /)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The pgbraid authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "It reads PgBouncer's files and keeps each client's session whole in\ntransaction mode.")
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${package_sources}/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
