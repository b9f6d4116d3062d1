/* Helpers for the tests of every back end. */
#ifndef STORES_FIXTURE_H
#define STORES_FIXTURE_H

#include "stores/store.h"
#include "support/testing.h"

/* The operations that the conformance suite needs from one kind of database. */
typedef struct {
    /* Returns a location that has no store. It is valid until the next call. */
    const char *(*get_unused_location)(void);
    /* Advances the store's clock by at least `duration_ms`. */
    void (*advance_clock)(int64_t duration_ms);
    /* Purges expired records. nullptr if every write does that. */
    void (*purge_expired)(void);
} store_fixture;

/* The `advance_clock` of a database server, whose clock cannot be stepped. */
void sleep_ms(int64_t duration_ms);

/* Runs the tests that every back end must pass, and returns how many failed. */
int run_conformance_suite(const store_fixture *fixture);

extern const store_definition TEST_DEFINITION;

store *open_store(const char *location);
store *create_and_open_store(const char *location);

store_record make_claimed_record(const char *key, const char *owner);

/* Writes one mutation, and returns whether it was applied. */
bool try_mutation(store *handle, store_mutation mutation);
void put_record(store *handle, store_record record);

/* Returns VERSION_ABSENT if `key` has no record. */
uint64_t get_record_version(store *handle, const char *key);

/* Sets the `version` of each expected record. */
void assert_all_stored(store *handle, store_record *expected, size_t count);
void assert_stored(store *handle, store_record expected);
store_snapshot get_snapshot(store *handle);

/* Returns text such as "+claimed -other reserved rebuild ", valid until the next call. */
const char *format_changes_since(store *handle, store_cursor *cursor);

/* Returns ownerless records with ascending keys. One call of free() releases them. */
store_record *make_numbered_records(size_t count);

void create_store_with_records(const char *location, const store_record *records, size_t count);

#endif
