/* A new store is one transaction: its tables, one COPY, then its indexes. So it is invisible until
 * it is complete, and an import that is killed leaves nothing behind. */
#include "stores/postgres/internal.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/random.h"

constexpr uint32_t BUILDER_TIMEOUT_MS = 60000;
/* Fits in the socket buffer, so the server processes one chunk while the next is encoded. */
constexpr size_t COPY_CHUNK_SIZE = 65536;

typedef struct {
    store_builder base;
    connection_pool pool;
    postgres_session session;
    wire_message rows;
    dibs_text last_key;
} postgres_builder;

static const char BEGIN_COPY[] = "COPY dibs.names (key, spelling, owner, since_ms, held_until_ms, "
                                 "cooling_until_ms, renamed_from)"
                                 " FROM STDIN (FORMAT binary, FREEZE)";

static dibs_status close_builder(postgres_builder *builder) {
    const dibs_status status = session_end(&builder->session);
    pool_close(&builder->pool);
    buffer_free(&builder->rows.bytes);
    free(builder);
    return status;
}

dibs_status postgres_builder_begin(store_builder **out, const char *location,
                                   const store_definition *definition, dibs_error *error) {
    postgres_builder *const builder = calloc(1, sizeof *builder);
    if (builder == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    const dibs_status status = pool_open(&builder->pool, location, BUILDER_TIMEOUT_MS, error);
    if (status != DIBS_OK) {
        free(builder);
        return status;
    }
    builder->pool.identity = random_generate_secret();
    builder->base = (store_builder){
        .header = {definition->settings, definition->rule_version, builder->pool.identity}};
    postgres_session *const session = &builder->session;
    session_begin(session, &builder->pool, error);
    postgres_create_schema(session, definition);
    postgres_read_cursor(session, &builder->base.cursor);
    session_run_script(session, BEGIN_COPY);
    if (!session_is_ok(session)) {
        return close_builder(builder);
    }
    wire_append_copy_header(&builder->rows);
    *out = &builder->base;
    return DIBS_OK;
}

dibs_status postgres_builder_add(store_builder *base, const store_record *records, size_t count,
                                 dibs_error *error) {
    postgres_builder *const builder = (postgres_builder *)base;
    postgres_session *const session = &builder->session;
    session->error = error;
    session->status = backend_validate_key_order(&builder->last_key, records, count, error);
    for (size_t i = 0; i < count && session_is_ok(session); i++) {
        wire_append_copy_row(&builder->rows, &records[i]);
        if (builder->rows.bytes.size >= COPY_CHUNK_SIZE) {
            session_send_copy_rows(session, &builder->rows);
        }
    }
    return session->status;
}

dibs_status postgres_builder_commit(store_builder *base, dibs_error *error) {
    postgres_builder *const builder = (postgres_builder *)base;
    postgres_session *const session = &builder->session;
    session->error = error;
    wire_append_copy_trailer(&builder->rows);
    session_send_copy_rows(session, &builder->rows);
    /* Building the indexes and replicating to a standby can take as long as the COPY. */
    session->has_no_deadline = true;
    session_end_copy(session);
    postgres_commit_schema(session);
    return close_builder(builder);
}

/* Waits for the rollback, so that the next builder does not conflict with this one's lock. */
void postgres_builder_abort(store_builder *base) {
    postgres_builder *const builder = (postgres_builder *)base;
    postgres_session *const session = &builder->session;
    session->error = nullptr;
    if (!session->is_broken) {
        session->status = DIBS_OK;
        session_end_copy(session);
    }
    close_builder(builder);
}
