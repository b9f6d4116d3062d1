# Run by CPack on the staged files. A compiler may add its own library directory to each RPATH, as
# conda-forge's GCC does, and CMAKE_SKIP_INSTALL_RPATH removes only the entries that CMake added.

set(prefix ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
file(GLOB_RECURSE libraries ${prefix}/*.so)
foreach(binary ${prefix}/bin/dibs ${libraries})
  file(REAL_PATH ${binary} binary)
  file(RPATH_REMOVE FILE ${binary})
endforeach()
