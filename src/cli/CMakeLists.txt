dibs_part(cli dibs_benchmark dibs_import m)
if(DIBS_HTTP)
  target_link_libraries(dibs_cli PUBLIC dibs_http)
  target_compile_definitions(dibs_cli PUBLIC DIBS_HTTP)
else()
  set_source_files_properties(commands/serve.c PROPERTIES HEADER_FILE_ONLY ON)
endif()

add_executable(dibs_program main.c)
target_link_libraries(dibs_program PRIVATE dibs_cli)
set_target_properties(dibs_program PROPERTIES
  OUTPUT_NAME dibs RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
