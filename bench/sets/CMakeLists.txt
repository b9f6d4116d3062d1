# Without Boost only the C files are compiled, so that `make lint` still checks them.
add_library(bench_sets_driver OBJECT main.c dibs_implementation.c measure.c table.c workload.c)
target_link_libraries(bench_sets_driver PUBLIC dibs_benchmark)
if(NOT DIBS_BOOST)
  return()
endif()

enable_language(CXX)
dibs_require_compiler(CXX)
find_package(absl REQUIRED)
add_executable(bench_sets peers.cpp)
set_target_properties(bench_sets PROPERTIES
  CXX_STANDARD 23 CXX_STANDARD_REQUIRED ON CXX_SCAN_FOR_MODULES OFF)
# Debian's Abseil includes <ciso646>, which has a #warning since C++20.
target_compile_options(bench_sets PRIVATE -O3 -march=native -Wno-cpp)
target_include_directories(bench_sets SYSTEM PRIVATE ${DIBS_BOOST}/include)
target_link_libraries(bench_sets PRIVATE bench_sets_driver absl::btree bloom)
