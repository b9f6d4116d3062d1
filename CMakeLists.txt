cmake_minimum_required(VERSION 4.4)
project(dibs VERSION 0.1.0 DESCRIPTION "A login checker" LANGUAGES C)

include(cmake/compiler.cmake)
dibs_require_compiler(C)

# The number in the libraries' SONAME. tests/headers/abi_test.c fails when it must be raised.
set(DIBS_ABI_VERSION 1)

option(DIBS_CHECKER "Build libdibs and the dibs program, not only libdibs-sets" ON)
option(DIBS_TESTS "Build the tests" OFF)
option(DIBS_BENCH "Build the benchmarks beside their peers" OFF)
option(DIBS_WERROR "Treat warnings as errors" OFF)
set(DIBS_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/parts.cmake)

# The layers of docs/architecture.md, lowest first.
add_subdirectory(src/base)
add_subdirectory(src/sets)
if(DIBS_CHECKER)
  add_subdirectory(src/names)
  add_subdirectory(src/stores)
  add_subdirectory(src/formats)
  add_subdirectory(src/index)
  add_subdirectory(src/checker)
  add_subdirectory(src/import)
  add_subdirectory(src/server)
  add_subdirectory(src/http)
  add_subdirectory(src/benchmark)
  add_subdirectory(src/cli)
endif()
include(cmake/install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/package.cmake)
endif()

if(DIBS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(DIBS_BENCH)
  add_subdirectory(bench)
endif()
