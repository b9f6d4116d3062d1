/* Direct SQL access, as its owner, to the database at $DIBS_TEST_POSTGRES. */
#ifndef POSTGRES_DATABASE_H
#define POSTGRES_DATABASE_H

#include <libpq-fe.h>

#include "stores/fixture.h"

const char *get_database_location(void);

/* Drops the store, if there is one, and returns the database's location. */
const char *reset_database(void);

/* Each runs `script`. The connection stays open from the first call to the second. */
PGconn *open_sql_session(const char *script);
void close_sql_session(PGconn *connection, const char *script);

void run_sql(const char *script);
long query_number(const char *query);

#endif
