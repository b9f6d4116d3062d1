# Stops the configuration unless the compiler for `language`, C or CXX, is recent enough.
function(dibs_require_compiler language)
  set(id ${CMAKE_${language}_COMPILER_ID})
  set(version ${CMAKE_${language}_COMPILER_VERSION})
  if(NOT (id STREQUAL "GNU" AND version VERSION_GREATER_EQUAL 16)
      AND NOT (id STREQUAL "Clang" AND version VERSION_GREATER_EQUAL 22))
    message(FATAL_ERROR
      "dibs needs GCC 16 or later, or Clang 22 or later, but ${CMAKE_${language}_COMPILER} is "
      "${id} ${version}. Delete ${CMAKE_BINARY_DIR}/CMakeCache.txt, which records the compiler, "
      "and name a newer one in CC (CXX for C++).")
  endif()
endfunction()
