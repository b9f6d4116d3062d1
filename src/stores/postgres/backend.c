/* Opening and closing a PostgreSQL store. */
#include "stores/postgres/internal.h"

#include <stdlib.h>

#include "base/error.h"

static void postgres_close(store *self) {
    pool_close(postgres_get_pool(self));
    free(self);
}

static dibs_status postgres_open(store **out, const char *location, uint32_t timeout_ms,
                                 dibs_error *error) {
    postgres_store *const self = malloc(sizeof *self);
    if (self == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    dibs_status status = pool_open(&self->pool, location, timeout_ms, error);
    if (status != DIBS_OK) {
        free(self);
        return status;
    }
    self->base = (store){.backend = &POSTGRES_BACKEND,
                         .kind = "postgres",
                         .timeout_ms = timeout_ms,
                         .capabilities = STORE_CHANGE_LOG | STORE_CONCURRENT_WRITES};
    postgres_session session;
    session_begin(&session, &self->pool, error);
    postgres_read_header(&session, &self->base.header);
    postgres_recover_schema(&session);
    self->pool.identity = self->base.header.identity;
    status = session_end(&session);
    if (status != DIBS_OK) {
        postgres_close(&self->base);
        return status;
    }
    *out = &self->base;
    return DIBS_OK;
}

const store_backend POSTGRES_BACKEND = {BACKEND_SLOTS(postgres)};
