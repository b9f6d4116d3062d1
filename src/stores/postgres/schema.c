#include "stores/postgres/schema.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/random.h"

constexpr int64_t MIN_FORMAT_VERSION = 1;
constexpr int64_t FORMAT_VERSION = 1;

static const char TABLES[] = {
#embed "schema.sql" suffix(, )
    '\0'};

static const char FUNCTIONS[] = {
#embed "functions.sql" suffix(, )
    '\0'};

/* pg_restore creates dibs.begin_epoch first of all objects, and drops it last. */
#define HAS_ANY_OBJECT "to_regproc('dibs.begin_epoch') IS NOT NULL"
#define INCOMPLETE_MESSAGE(problem)                                                                \
    "the store is incomplete: " problem ". Wait for the restore to finish, or repeat it if it "    \
    "failed"
#define OBJECT_MISSING_MESSAGE INCOMPLETE_MESSAGE("the schema dibs lacks a table or a function")

/* The advisory lock's key spells "dibs". */
static const char CHECK_NO_STORE[] =
    "DO $$ BEGIN"
    " IF NOT pg_try_advisory_xact_lock(1684628083) THEN"
    "  RAISE 'another process is creating this store' USING ERRCODE = 'DB002';"
    " ELSIF to_regclass('dibs.settings') IS NOT NULL THEN"
    "  RAISE 'there is a store already' USING ERRCODE = 'DB002';"
    " ELSIF " HAS_ANY_OBJECT " THEN"
    "  RAISE '" OBJECT_MISSING_MESSAGE "' USING ERRCODE = 'DB003';"
    " END IF;"
    "END $$";

static void insert_definition(postgres_session *session, const store_definition *definition) {
    wire_message settings = {};
    wire_add_number(&settings, FORMAT_VERSION);
    wire_add_number(&settings, session->pool->identity);
    wire_add_number(&settings, definition->settings.rule);
    wire_add_number(&settings, definition->rule_version);
    wire_add_number(&settings, definition->settings.min_length);
    wire_add_number(&settings, definition->settings.max_length);
    wire_add_number(&settings, (uint64_t)definition->settings.cooldown_ms);
    session_query(session, "INSERT INTO dibs.settings VALUES ($1, $2, $3, $4, $5, $6, $7)",
                  &settings);

    wire_message patterns = {};
    wire_add_strings(&patterns, definition->reserved, definition->reserved_count);
    session_query(session, "INSERT INTO dibs.reserved SELECT DISTINCT unnest($1::bytea[])",
                  &patterns);
}

/* Without a comment, dibs.begin_epoch() would call dibs.write(), which needs the primary key. */
static void begin_first_epoch(postgres_session *session) {
    session_run_script(session, "COMMENT ON FUNCTION dibs.write IS 'dibs.names is being imported'");
    wire_message parameters = {};
    wire_add_number(&parameters, session_get_identity(session));
    wire_add_number(&parameters, random_generate_secret());
    session_query(session, "SELECT dibs.begin_epoch($1, $2)", &parameters);
}

void postgres_create_schema(postgres_session *session, const store_definition *definition) {
    session_begin_long_transaction(session, "READ COMMITTED", CHECK_NO_STORE);
    session_run_script(session, TABLES);
    session_run_script(session, FUNCTIONS);
    insert_definition(session, definition);
    session_check_durability(session);
    begin_first_epoch(session);
}

/* The write without mutations updates the comment that the completeness check reads. */
void postgres_commit_schema(postgres_session *session) {
    session_run_script(
        session,
        "ALTER TABLE dibs.names ADD PRIMARY KEY (key);"
        "CREATE INDEX names_expiry ON dibs.names (greatest(held_until_ms, cooling_until_ms))"
        " WHERE greatest(held_until_ms, cooling_until_ms) IS NOT NULL");
    session_commit(
        session,
        "SELECT dibs.write('{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', 1, 0)",
        nullptr);
}

void postgres_read_header(postgres_session *session, store_header *header) {
    const PGresult *const row =
        session_query(session,
                      "SELECT format, identity, rule, rule_version, min_length, max_length,"
                      " cooldown_ms FROM dibs.settings",
                      nullptr);
    const int64_t format_version = (int64_t)wire_read_number(row, 0, 0);
    if (libpq.PQntuples(row) == 0) {
        session_fail(session, DIBS_UNAVAILABLE, INCOMPLETE_MESSAGE("dibs.settings is empty"));
    } else if (libpq.PQntuples(row) > 1) {
        session_fail(session, DIBS_CORRUPT, "the table dibs.settings has more than one row");
    } else if (format_version < MIN_FORMAT_VERSION) {
        session_fail(session, DIBS_FOREIGN,
                     "dibs.settings has a format that no release of dibs writes");
    } else if (format_version > FORMAT_VERSION) {
        session_fail(session, DIBS_NEWER_FORMAT, "a later release of dibs made this store");
    } else {
        *header = (store_header){
            .identity = wire_read_number(row, 0, 1),
            .settings.rule = (dibs_rule)wire_read_number(row, 0, 2),
            .rule_version = (unsigned)wire_read_number(row, 0, 3),
            .settings.min_length = (unsigned)wire_read_number(row, 0, 4),
            .settings.max_length = (unsigned)wire_read_number(row, 0, 5),
            .settings.cooldown_ms = (int64_t)wire_read_number(row, 0, 6),
        };
    }
}

/* Returns a string for the caller to free, or nullptr after failing the session. */
PRINTF_LIKE(2) static char *format_script(postgres_session *session, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *script = nullptr;
    if (session_is_ok(session) && vasprintf(&script, format, arguments) < 0) {
        session->status = FAIL_NO_MEMORY(session->error);
        script = nullptr;
    }
    va_end(arguments);
    return script;
}

/* One round trip, so that a client that stalls holds no lock. The commit need not wait for a
 * standby: none has the change log, and an upgrade that a failover loses is repeated. */
static void commit_epoch(postgres_session *session, const char *upgrade_script) {
    char *const script =
        format_script(session,
                      "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = local;"
                      "SET LOCAL statement_timeout = %" PRIu32 "; %s"
                      "SELECT dibs.begin_epoch('%" PRId64 "', '%" PRId64 "'); COMMIT",
                      pool_get_server_timeout_ms(session->pool), upgrade_script,
                      (int64_t)session_get_identity(session), (int64_t)random_generate_secret());
    session_run_script(session, script);
    free(script);
}

void postgres_begin_epoch(postgres_session *session) {
    commit_epoch(session, "");
}

/* The advisory lock is the one of dibs.begin_epoch(). The table lock makes a restore that is
 * dropping the store wait, so that it drops the new functions too. */
static void upgrade_functions(postgres_session *session) {
    store_header header = {};
    postgres_read_header(session, &header);
    if (header.identity != session->pool->identity) {
        session_fail(session, DIBS_FOREIGN,
                     "the store was replaced by another since it was opened");
    }
    const char *const check = strstr(FUNCTIONS, "-- <completeness_check>");
    const int check_size = (int)(strstr(check, "-- </completeness_check>") - check);
    char *const script = format_script(session,
                                       "SELECT pg_advisory_xact_lock(1684628083, 1);"
                                       "LOCK dibs.settings IN ACCESS SHARE MODE; DO $$ %.*s $$; %s",
                                       check_size, check, FUNCTIONS);
    commit_epoch(session, script);
    free(script);
}

static void report_missing_object(postgres_session *session) {
    if (libpq.PQntuples(session_query(session, "SELECT WHERE " HAS_ANY_OBJECT, nullptr)) > 0) {
        session_fail(session, DIBS_UNAVAILABLE, OBJECT_MISSING_MESSAGE);
    } else if (session->pool->identity != 0) {
        session_fail(session, DIBS_NOT_FOUND,
                     "the store no longer exists: the schema dibs was dropped after the store was "
                     "opened. Restore it from a backup");
    } else {
        session_fail(session, DIBS_NOT_FOUND,
                     "there is no store: create one with dibs init or dibs import");
    }
}

bool postgres_recover_schema(postgres_session *session) {
    if (session->schema_error == SCHEMA_IDENTITY_REJECTED && !session->has_upgraded &&
        session_reset(session)) {
        session->has_upgraded = true;
        upgrade_functions(session);
        if (session_is_ok(session)) {
            return true;
        }
    }
    if (session->schema_error == SCHEMA_OBJECT_MISSING && session_reset(session)) {
        report_missing_object(session);
    }
    return false;
}
