# tests/FOLDER/NAME_test.c is a cmocka program that tests src/FOLDER; NAME_test.py drives the dibs
# program from outside. The other C files of a folder, and those of support/, are shared helpers.
# A test named *_threads_test also runs under ThreadSanitizer.

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
if(NOT DIBS_CHECKER)
  list(FILTER support EXCLUDE REGEX "/(store|checker)_[^/]*$")
endif()
add_library(dibs_test_support STATIC ${support})
target_include_directories(dibs_test_support PUBLIC .)
target_compile_definitions(dibs_test_support PUBLIC TESTS_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(dibs_test_support PUBLIC dibs_base PkgConfig::CMOCKA m)
if(DIBS_CHECKER)
  target_link_libraries(dibs_test_support PUBLIC dibs_import)
endif()
# support/faults.c stands between dibs and these.
target_link_options(dibs_test_support INTERFACE LINKER:--undefined=__wrap_malloc)
foreach(function malloc calloc realloc aligned_alloc strdup mmap mremap)
  target_link_options(dibs_test_support INTERFACE LINKER:--wrap=${function})
endforeach()

# dibs_add_tests(FOLDER PATTERN...) leaves out the tests whose file matches a pattern.
function(dibs_add_tests folder)
  file(GLOB helpers CONFIGURE_DEPENDS ${folder}/*.c)
  set(programs ${helpers})
  list(FILTER programs INCLUDE REGEX "_test\\.c$")
  list(FILTER helpers EXCLUDE REGEX "_test\\.c$")
  file(GLOB scripts CONFIGURE_DEPENDS ${folder}/*_test.py)
  foreach(pattern ${ARGN})
    list(FILTER programs EXCLUDE REGEX ${pattern})
    list(FILTER scripts EXCLUDE REGEX ${pattern})
  endforeach()
  set(libraries dibs_${folder} dibs_test_support)
  if(helpers)
    add_library(${folder}_test_helpers STATIC ${helpers})
    target_link_libraries(${folder}_test_helpers PUBLIC ${libraries})
    set(libraries ${folder}_test_helpers)
  endif()
  foreach(source ${programs})
    cmake_path(GET source STEM name)
    add_executable(${folder}_${name} ${source})
    target_link_libraries(${folder}_${name} PRIVATE ${libraries})
    add_test(NAME ${folder}/${name} COMMAND ${folder}_${name})
  endforeach()

  foreach(script ${scripts})
    cmake_path(GET script STEM name)
    add_test(NAME ${folder}/${name} COMMAND python3 -B ${script})
    set_tests_properties(${folder}/${name} PROPERTIES ENVIRONMENT
      "DIBS=$<TARGET_FILE:dibs_program>;PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support")
  endforeach()
endfunction()

foreach(folder base sets names stores formats index checker import server http benchmark cli)
  if(TARGET dibs_${folder})
    dibs_add_tests(${folder})
  endif()
endforeach()

# dibs is C23, but its users need not be: each public header compiles alone as C11 and as C++11.
file(GLOB public_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/dibs/*.h)
foreach(language c c++)
  add_test(NAME headers/${language}11_test
    COMMAND ${CMAKE_C_COMPILER} -x ${language} -std=${language}11 -fsyntax-only -pedantic-errors
      -Wall -Wextra -Werror -I ${PROJECT_SOURCE_DIR}/include ${public_headers})
endforeach()

add_test(NAME layers/layers_test COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/layers/layers_test.py)

if(DIBS_POSTGRES)
  add_subdirectory(postgres)
endif()

# The manual shows the service too, and its examples are linked as a user's are, with no sanitizer.
if(TARGET dibs_http AND NOT DIBS_SANITIZE)
  dibs_add_tests(docs)
endif()
if(TARGET dibs_stores)
  add_subdirectory(cluster)
endif()

# These test the whole rather than one folder.
if(TARGET dibs_checker)
  add_library(dibs_faults ALIAS dibs_import)
  if(DIBS_SANITIZE)
    # A sanitizer does not fit under a cap on memory, and has a malloc() of its own.
    list(APPEND left_out _cap_test program_memory_test)
  endif()
  if(NOT TARGET dibs_http)
    list(APPEND left_out serve_kill_test)
  endif()
  dibs_add_tests(faults ${left_out})
  # faults/disk_calls.c stands between dibs and these.
  target_link_options(faults_test_helpers INTERFACE
    LINKER:--undefined=__wrap_write,--wrap=write,--wrap=fsync,--wrap=renameat2)
  set_tests_properties(faults/full_disk_test PROPERTIES SKIP_RETURN_CODE 77)
  if(NOT DIBS_SANITIZE)
    add_library(failing_malloc MODULE faults/preload/failing_malloc.c)
    set_property(TEST faults/program_memory_test APPEND PROPERTY
      ENVIRONMENT FAILING_MALLOC=$<TARGET_FILE:failing_malloc>)
  endif()
  add_library(dibs_headers ALIAS dibs_import)
  dibs_add_tests(headers)
  target_compile_definitions(headers_abi_test PRIVATE ABI_VERSION=${DIBS_ABI_VERSION})
  add_subdirectory(fixtures)
  add_subdirectory(fuzz)
endif()

# Sets a timeout on each test in `directory` and its subdirectories, so that a deadlock fails the
# run instead of hanging it. The fault tests' timeout allows for `make test-faults`.
function(dibs_set_test_timeouts directory)
  get_directory_property(tests DIRECTORY ${directory} TESTS)
  foreach(test ${tests})
    set(timeout_seconds 600)
    if(test MATCHES "^faults/")
      set(timeout_seconds 1800)
    endif()
    set_tests_properties(${test} DIRECTORY ${directory} PROPERTIES TIMEOUT ${timeout_seconds})
  endforeach()
  get_directory_property(subdirectories DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(subdirectory ${subdirectories})
    dibs_set_test_timeouts(${subdirectory})
  endforeach()
endfunction()

dibs_set_test_timeouts(${CMAKE_CURRENT_SOURCE_DIR})
