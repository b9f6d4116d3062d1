/* Opening and closing a MongoDB store. */
#include "stores/mongodb/internal.h"

#include <stdlib.h>

static void mongo_close(store *base) {
    mongo_disconnect(&((mongo_store *)base)->client);
    free(base);
}

static dibs_status mongo_open(store **out, const char *location, uint32_t timeout_ms,
                              dibs_error *error) {
    mongo_store *const self = calloc(1, sizeof *self);
    if (self == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    dibs_status status = mongo_connect(&self->client, location, timeout_ms, error);
    if (status == DIBS_OK) {
        status = mongo_load_header(self, error);
    }
    if (status == DIBS_OK) {
        status = mongo_load_uuid(self, error);
    }
    if (status == DIBS_OK) {
        status = mongo_validate_deployment(self, error);
    }
    if (status != DIBS_OK) {
        mongo_close(&self->base);
        return status;
    }
    *out = &self->base;
    return DIBS_OK;
}

const store_backend MONGODB_BACKEND = {BACKEND_SLOTS(mongo)};
