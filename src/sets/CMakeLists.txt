# Only the header is used, so that libdibs-sets needs nothing but the C library at run time.
find_path(XXHASH_FOLDER xxhash.h REQUIRED)

dibs_part(sets dibs_base m)
target_include_directories(dibs_sets SYSTEM PRIVATE ${XXHASH_FOLDER})

# Left to itself, the compiler gathers a piece's words into a vector through memory, which stalls.
set_source_files_properties(kernels/scalar.c kernels/neon.c PROPERTIES
  COMPILE_OPTIONS -fno-tree-slp-vectorize)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  include(kernels/features.cmake)
  set(avx2 -mavx2 -mbmi -mbmi2 -mlzcnt -mmovbe -mpopcnt)
  dibs_add_x86_kernel(avx2 ${avx2})
  dibs_add_x86_kernel(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()
