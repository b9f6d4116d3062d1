# The libraries that users link, made from the parts' objects, and all that is installed.

include(CMakePackageConfigHelpers)

set(DIBS_ZSH_FOLDER ${CMAKE_INSTALL_DATADIR}/zsh/site-functions CACHE STRING
  "Where the zsh completion is installed")

# All that is installed, without the tests and benchmarks.
add_custom_target(dibs_product)

# The linker flags of the system libraries that some parts use.
function(dibs_system_flags result)
  set(flags)
  foreach(part ${ARGN})
    get_target_property(libraries ${part} LINK_LIBRARIES)
    foreach(library ${libraries})
      if(library MATCHES "^PkgConfig::(.+)")
        list(APPEND flags ${${CMAKE_MATCH_1}_LDFLAGS})
      elseif(library STREQUAL "Threads::Threads")
        list(APPEND flags -pthread)
      elseif(IS_ABSOLUTE ${library})
        list(APPEND flags ${library})
      elseif(NOT library MATCHES "^dibs_")
        list(APPEND flags -l${library})
      endif()
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES flags)
  set(${result} ${flags} PARENT_SCOPE)
endfunction()

# An archive would expose every symbol that crosses a file. Joined into one object, only the
# DIBS_API ones need to stay global.
function(dibs_seal_objects sealed objects)
  add_custom_command(OUTPUT ${sealed}
    COMMAND ${CMAKE_LINKER} -r -o ${sealed} "${objects}"
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${sealed}
    DEPENDS ${ARGN} COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

function(dibs_install_pkgconfig name)
  list(JOIN system_flags " " private_flags)
  file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH prefix_to_headers ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/dibs.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# Makes libNAME.so as dibs::ALIAS and libNAME.a as dibs::ALIAS_static. Each library has a private
# copy of the base part, WITHOUT the file whose public functions the other one exports.
function(dibs_library name)
  cmake_parse_arguments(LIBRARY "" "ALIAS;DESCRIPTION;REQUIRES;WITHOUT" "PARTS" ${ARGN})
  list(TRANSFORM LIBRARY_PARTS REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  set(objects "$<FILTER:${objects},EXCLUDE,dibs_base.dir[./]+${LIBRARY_WITHOUT}>")
  dibs_system_flags(system_flags ${LIBRARY_PARTS})
  set(sealed ${PROJECT_BINARY_DIR}/${name}.o)
  dibs_seal_objects(${sealed} "${objects}" ${LIBRARY_PARTS})
  # One target makes the object, or two would race to in a parallel build.
  add_custom_target(${name}-object DEPENDS ${sealed})

  add_library(lib${name} SHARED ${sealed})
  add_library(lib${name}_static STATIC ${sealed})
  set_target_properties(lib${name} PROPERTIES
    VERSION ${DIBS_ABI_VERSION}.${PROJECT_VERSION} SOVERSION ${DIBS_ABI_VERSION} INSTALL_RPATH $ORIGIN)
  target_link_options(lib${name} PRIVATE LINKER:--as-needed)

  foreach(suffix "" _static)
    set(target lib${name}${suffix})
    set_target_properties(${target} PROPERTIES
      OUTPUT_NAME ${name} EXPORT_NAME ${LIBRARY_ALIAS}${suffix} LINKER_LANGUAGE C)
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    if(LIBRARY_REQUIRES)
      target_link_libraries(${target} PUBLIC lib${LIBRARY_REQUIRES}${suffix})
    endif()
    target_link_libraries(${target} PRIVATE ${system_flags})
    add_dependencies(${target} ${name}-object)
    add_dependencies(dibs_product ${target})
    add_library(dibs::${LIBRARY_ALIAS}${suffix} ALIAS ${target})
    install(TARGETS ${target} EXPORT dibs INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endforeach()
  dibs_install_pkgconfig(${name})
endfunction()

# Saves what `dibs --generate WHAT` prints as a file, and installs it.
function(dibs_document what file folder)
  set(path ${PROJECT_BINARY_DIR}/documents/${file})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/documents)
  add_custom_command(OUTPUT ${path} COMMAND dibs_program --generate ${what} > ${path}
    DEPENDS dibs_program VERBATIM)
  add_custom_target(dibs_${what} ALL DEPENDS ${path})
  add_dependencies(dibs_product dibs_${what})
  install(FILES ${path} DESTINATION ${folder})
endfunction()

dibs_library(dibs-sets ALIAS sets PARTS dibs_sets dibs_base WITHOUT enum_text.c
  DESCRIPTION "Five sets of strings: linear, sorted, hash, Bloom and cuckoo")
if(DIBS_CHECKER)
  dibs_library(dibs ALIAS dibs PARTS dibs_import dibs_checker dibs_index dibs_formats dibs_stores dibs_names dibs_base
    WITHOUT status.c REQUIRES dibs-sets DESCRIPTION "${PROJECT_DESCRIPTION}")
  add_dependencies(dibs_product dibs_program)
  install(TARGETS dibs_program)
  install(DIRECTORY include/dibs TYPE INCLUDE)
  install(DIRECTORY docs examples TYPE DOC)
  install(FILES CHANGELOG.md TYPE DOC)
  if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    dibs_document(man dibs.1 ${CMAKE_INSTALL_MANDIR}/man1)
    dibs_document(bash dibs ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
    dibs_document(zsh _dibs ${DIBS_ZSH_FOLDER})
  endif()
else()
  install(FILES include/dibs/common.h include/dibs/sets.h
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dibs)
endif()

install(FILES LICENSE TYPE DOC RENAME copyright)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dibs)
write_basic_package_version_file(dibsConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT dibs NAMESPACE dibs:: FILE dibsConfig.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/dibsConfigVersion.cmake DESTINATION ${package_folder})
