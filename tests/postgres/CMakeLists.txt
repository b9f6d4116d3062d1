# Each of these tests starts a server of its own.

set(support ${PROJECT_SOURCE_DIR}/tests/support)

add_library(postgres_test_helpers STATIC database.c)
target_link_libraries(postgres_test_helpers PUBLIC stores_test_helpers dibs_import PkgConfig::LIBPQ)
foreach(name store_test nodes_threads_test)
  add_executable(postgres_${name} ${name}.c)
  target_link_libraries(postgres_${name} PRIVATE postgres_test_helpers)
  add_test(NAME postgres/${name}
    COMMAND python3 -B ${support}/postgres_server.py $<TARGET_FILE:postgres_${name}>)
endforeach()

add_test(NAME postgres/commands_test COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/commands_test.py)
set_tests_properties(postgres/commands_test PROPERTIES ENVIRONMENT
  "DIBS=$<TARGET_FILE:dibs_program>;PYTHONPATH=${support}")
