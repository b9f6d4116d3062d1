/* The schema `dibs`: creating it, reading its header, and upgrading its functions. schema.sql has
 * the tables, and functions.sql the statements that resolve write conflicts and read the change
 * log. */
#ifndef STORES_POSTGRES_SCHEMA_H
#define STORES_POSTGRES_SCHEMA_H

#include "stores/postgres/connection.h"

/* Begins the transaction of a new store. Creates its tables, functions, header and reserved list,
 * and the first epoch of its change log. */
void postgres_create_schema(postgres_session *session, const store_definition *definition);

/* Builds the indexes of dibs.names, and commits the new store. */
void postgres_commit_schema(postgres_session *session);

/* Leaves `header` unchanged on failure. */
void postgres_read_header(postgres_session *session, store_header *header);

/* Starts an epoch of the change log in a transaction of its own, unless another client has. */
void postgres_begin_epoch(postgres_session *session);

/* Call it after a session's first use of the schema. If that failed on functions of an earlier
 * revision, it replaces them and returns true: retry the statement. If it failed on a missing
 * object, it makes the session's error say whether the store is absent or incomplete. */
bool postgres_recover_schema(postgres_session *session);

#endif
