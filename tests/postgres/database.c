#include "database.h"

#include <stdlib.h>

const char *get_database_location(void) {
    const char *const location = getenv("DIBS_TEST_POSTGRES");
    assert_non_null(location);
    return location;
}

const char *reset_database(void) {
    run_sql("SET LOCAL client_min_messages = error; DROP SCHEMA IF EXISTS dibs CASCADE");
    return get_database_location();
}

/* Returns the first value of the last result, or 0. */
static long execute_script(PGconn *connection, const char *script) {
    PGresult *const result = PQexec(connection, script);
    assert_string_equal(PQerrorMessage(connection), "");
    const long number = PQntuples(result) > 0 ? strtol(PQgetvalue(result, 0, 0), nullptr, 10) : 0;
    PQclear(result);
    return number;
}

PGconn *open_sql_session(const char *script) {
    PGconn *const connection = PQconnectdb(get_database_location());
    execute_script(connection, script);
    return connection;
}

void close_sql_session(PGconn *connection, const char *script) {
    execute_script(connection, script);
    PQfinish(connection);
}

void run_sql(const char *script) {
    PQfinish(open_sql_session(script));
}

long query_number(const char *query) {
    PGconn *const connection = PQconnectdb(get_database_location());
    const long number = execute_script(connection, query);
    PQfinish(connection);
    return number;
}
