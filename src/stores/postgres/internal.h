/* A store in the schema `dibs` of a PostgreSQL database. */
#ifndef STORES_POSTGRES_INTERNAL_H
#define STORES_POSTGRES_INTERNAL_H

#include "stores/postgres/schema.h"

typedef struct {
    store base;
    connection_pool pool;
} postgres_store;

static inline connection_pool *postgres_get_pool(store *self) {
    return &((postgres_store *)self)->pool;
}

/* Reads the cursor of the session's snapshot. Returns false after a failure, or if the change log
 * needs a new epoch first. */
bool postgres_read_cursor(postgres_session *session, store_cursor *cursor);

DECLARE_BACKEND_SLOTS(postgres);

#endif
