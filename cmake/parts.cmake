# How every piece of dibs is compiled. A part is one folder of src/, built as a private archive.

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla
  "$<$<COMPILE_LANGUAGE:C>:-Wpedantic;-Wstrict-prototypes;-Wmissing-prototypes;-Wwrite-strings>")
# Clang's -Wconversion includes these C++ rules, but an enumerator is an ordinary integer in C.
add_compile_options(
  "$<$<COMPILE_LANG_AND_ID:C,Clang>:-Wno-enum-float-conversion;-Wno-enum-enum-conversion>")
if(DIBS_WERROR)
  add_compile_options(-Werror)
endif()
if(DIBS_SANITIZE)
  add_compile_options(-fsanitize=${DIBS_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # This check reports a call of f(enum e) through a pointer to f(unsigned), which C allows.
  add_compile_options($<$<C_COMPILER_ID:Clang>:-fno-sanitize=function>)
  add_link_options(-fsanitize=${DIBS_SANITIZE})
endif()

# dibs_part(NAME LIBRARY...) builds the C files of this folder and those below it as dibs_NAME.
function(dibs_part name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(dibs_${name} STATIC ${sources})
  target_include_directories(dibs_${name} PUBLIC
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(dibs_${name} PUBLIC ${ARGN})
endfunction()

# dibs_load_on_use(TARGET PREFIX NAME OLDEST) compiles TARGET against libNAME, which
# pkg_check_modules() found as PREFIX, without linking it. It defines PREFIX_SONAME for
# base/library.h. The Debian package depends on release OLDEST or later.
function(dibs_load_on_use target prefix name oldest)
  find_library(${prefix}_FILE ${name} HINTS ${${prefix}_LIBRARY_DIRS} REQUIRED)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${${prefix}_FILE} OUTPUT_VARIABLE headers)
  string(REGEX MATCH "SONAME +([^\n]+)" line "${headers}")
  target_compile_definitions(${target} PRIVATE ${prefix}_SONAME="${CMAKE_MATCH_1}")
  target_include_directories(${target} SYSTEM PRIVATE ${${prefix}_INCLUDE_DIRS})
  set_property(GLOBAL APPEND PROPERTY DIBS_LOADED_FILES ${${prefix}_FILE})
  set_property(GLOBAL APPEND PROPERTY DIBS_LOADED_RELEASES ${oldest})
endfunction()
