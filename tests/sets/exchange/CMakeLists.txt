# A project of its own, so that it cross-compiles with nothing but a compiler.
cmake_minimum_required(VERSION 4.4)
project(exchange LANGUAGES C)

set(CMAKE_C_STANDARD 23)
set(DIBS_CHECKER OFF CACHE BOOL "")
add_subdirectory(../../.. dibs EXCLUDE_FROM_ALL)

add_executable(exchange exchange.c ../samples.c)
target_include_directories(exchange PRIVATE ../.. ../../../src)
target_compile_definitions(exchange PRIVATE _GNU_SOURCE)
target_link_libraries(exchange PRIVATE dibs_sets)
