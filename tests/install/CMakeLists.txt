# A project of its own, which uses dibs in each way on offer: fetched from DIBS_REPOSITORY if that
# is set, and otherwise installed. An installed dibs needs neither a recent CMake nor C23.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)

set(CMAKE_C_STANDARD 11)
file(CONFIGURE OUTPUT require_c11.c CONTENT
  [[_Static_assert(__STDC_VERSION__ == 201112L, "dibs changed its consumer's C standard");]])

if(DIBS_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(dibs GIT_REPOSITORY ${DIBS_REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(dibs)
else()
  find_package(dibs REQUIRED)
endif()

function(use source)
  foreach(library ${ARGN})
    string(MAKE_C_IDENTIFIER use_${library} program)
    add_executable(${program} ${source} ${PROJECT_BINARY_DIR}/require_c11.c)
    target_link_libraries(${program} PRIVATE ${library})
  endforeach()
endfunction()

use(use_dibs.c dibs::dibs dibs::dibs_static)
use(../../examples/filter.c dibs::sets dibs::sets_static)
