/* Writes to an existing store. Each commit is one round trip. */
#include "stores/postgres/internal.h"

#include "base/random.h"

/* The arrays that dibs.write() takes after those of a record's fields. */
enum : uint8_t {
    ARRAY_WRITE_ORDINAL = FIELD_COUNT,
    ARRAY_REMOVAL,
    ARRAY_COUNT
};

static void add_mutations(wire_message *parameters, const atomic_write *writes, size_t count) {
    size_t mutation_count = 0;
    for (size_t i = 0; i < count; i++) {
        mutation_count += writes[i].count;
    }
    for (unsigned array = 0; array < ARRAY_COUNT; array++) {
        wire_add_array(parameters, array <= FIELD_OWNER ? TYPE_BYTEA : TYPE_BIGINT, mutation_count);
        for (size_t i = 0; i < count; i++) {
            for (size_t j = 0; j < writes[i].count; j++) {
                const store_mutation *const mutation = &writes[i].mutations[j];
                if (array < FIELD_COUNT) {
                    wire_append_field(parameters, &mutation->record, (record_field)array);
                } else {
                    wire_append_number(parameters,
                                       array == ARRAY_WRITE_ORDINAL ? i + 1 : mutation->remove);
                }
            }
        }
    }
}

static dibs_status commit_writes(store *self, atomic_write *writes, size_t count, bool is_bulk,
                                 dibs_error *error) {
    postgres_session session;
    session_begin(&session, postgres_get_pool(self), error);
    const PGresult *conflicted = nullptr;
    do {
        wire_message parameters = {};
        add_mutations(&parameters, writes, count);
        const uint64_t version = random_generate_secret() | 1ULL << 62; /* never VERSION_IMPORTED */
        wire_add_number(&parameters, version);
        wire_add_number(&parameters, is_bulk);
        conflicted = session_commit(
            &session, "SELECT dibs.write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
            &parameters);
    } while (postgres_recover_schema(&session));
    for (size_t i = 0; i < count; i++) {
        writes[i].applied = session_is_ok(&session);
    }
    for (int row = 0; row < libpq.PQntuples(conflicted); row++) {
        const size_t index = wire_read_number(conflicted, row, 0) - 1;
        if (index < count) {
            writes[index].applied = false;
        }
    }
    return session_end(&session);
}

dibs_status postgres_write(store *self, atomic_write *writes, size_t count, dibs_error *error) {
    return commit_writes(self, writes, count, false, error);
}

static dibs_status write_in_bulk(store *self, atomic_write *writes, size_t count,
                                 dibs_error *error) {
    return commit_writes(self, writes, count, true, error);
}

dibs_status postgres_load(store *self, const store_record *records, size_t count, bool *conflicted,
                          dibs_error *error) {
    return backend_load_by_writes(self, write_in_bulk, records, count, conflicted, error);
}

dibs_status postgres_reserve(store *self, const reserved_list_change *change, dibs_error *error) {
    postgres_session session;
    session_begin(&session, postgres_get_pool(self), error);
    do {
        wire_message parameters = {};
        wire_add_strings(&parameters, change->removed, change->removed_count);
        wire_add_strings(&parameters, change->added, change->added_count);
        session_commit(&session, "SELECT dibs.reserve($1, $2)", &parameters);
    } while (postgres_recover_schema(&session));
    return session_end(&session);
}
