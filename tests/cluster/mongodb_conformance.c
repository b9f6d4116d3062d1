/* mongodb_conformance URL runs the conformance suite on databases whose URLs have URL as a prefix.
 */
#include <mongoc/mongoc.h>

#include <stdio.h>

#include "stores/fixture.h"

static const char *url_prefix;
static char location[1024];

static const char *allocate_location(void) {
    static int database_index;
    snprintf(location, sizeof location, "%s%d", url_prefix, database_index++);
    return location;
}

/* Moves the purge cutoff to the present, and writes through a new handle, whose purge is due. */
static void purge_expired_records(void) {
    mongoc_client_t *const client = mongoc_client_new(location);
    mongoc_database_t *const database = mongoc_client_get_default_database(client);
    bson_t *const update = bson_new_from_json(
        (const uint8_t *)"{\"update\": \"dibs.store\", \"updates\": [{\"q\": {}, \"u\": "
                         "[{\"$set\": {\"purge.cutoff\": {\"$toLong\": \"$$NOW\"}}}]}]}",
        -1, nullptr);
    assert_true(mongoc_database_command_simple(database, update, nullptr, nullptr, nullptr));
    bson_destroy(update);
    mongoc_database_destroy(database);
    mongoc_client_destroy(client);

    store *const writer = open_store(location);
    put_record(writer, make_claimed_record("purge trigger", ""));
    store_close(writer);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        return 2;
    }
    mongoc_init();
    url_prefix = argv[1];
    return run_conformance_suite(
        &(store_fixture){allocate_location, sleep_ms, purge_expired_records});
}
