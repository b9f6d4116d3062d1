# The Debian package. `make package` configures a build with Debian's folders, and runs CPack.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The dibs maintainers <maintainers@users.noreply.dibs.example>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "check and claim usernames")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "dibs says whether a username is taken, and hands a free one to exactly one
claimant. This package has the program, the C libraries and their headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS gnuplot-nox)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_STRIP_FILES ON)
# Whatever the packager's umask is.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

# CPack would write scripts of its own that call ldconfig, which Debian leaves to a trigger.
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/package/triggers)
foreach(script postinst postrm)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/package/reload-units control/${script} COPYONLY)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/control/${script})
endforeach()

get_property(CPACK_DIBS_LOADED_FILES GLOBAL PROPERTY DIBS_LOADED_FILES)
get_property(CPACK_DIBS_LOADED_RELEASES GLOBAL PROPERTY DIBS_LOADED_RELEASES)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/package/depends.cmake)
set(CPACK_PRE_BUILD_SCRIPTS
  ${CMAKE_CURRENT_LIST_DIR}/package/compress.cmake
  ${CMAKE_CURRENT_LIST_DIR}/package/remove-rpath.cmake)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
