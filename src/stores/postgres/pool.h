/* The connections of one store, and the bound on the backends that they occupy.
 *
 * Closing a socket does not end a backend that waits for a lock or a standby, or that is stopped.
 * So a connection that is no longer used is retired instead, and counts until the server has closed
 * it:
 *
 *     in use ──► idle ──► in use ...
 *        │         │
 *        │         └───────────────────────────┐
 *        ▼                                     ▼
 *     retired, cancelling ── response ──► retired, half-closed ── end of file ──► freed
 *
 * It stays open until the response, because a pooler forwards a cancel request only for a connected
 * client, and hides whether the backend has ended.
 *
 * Invariant: for each server, the connections in use, idle or retired number at most
 * MAX_CONNECTIONS. Every function is thread-safe but pool_open() and pool_close(). */
#ifndef STORES_POSTGRES_POOL_H
#define STORES_POSTGRES_POOL_H

#include <pthread.h>

#include "stores/postgres/libpq.h"

constexpr size_t MAX_CONNECTIONS = 8;
/* Leaves connections for a scan's visitor, which may call the store. */
constexpr size_t MAX_SCANS = MAX_CONNECTIONS - 2;
constexpr size_t MAX_RETIRED = 8 * MAX_CONNECTIONS;

/* A port, and an IP address or the directory of a Unix socket. */
typedef struct {
    char text[128];
} server_key;

typedef struct {
    PGconn *handle;
    server_key server;
    bool has_statement_timeout; /* set once, for a connection with a backend of its own */
} pooled_connection;

typedef struct {
    pooled_connection connection;
    bool awaits_response;
    struct cancel_request *cancel;
    int64_t retired_ns;
    int64_t next_cancel_ns;
} retired_connection;

typedef struct {
    postgres_url url;
    uint32_t timeout_ms;
    uint64_t identity;         /* of the store; 0 until its header is read */
    _Atomic size_t host_index; /* of the host that was last the primary */

    pthread_mutex_t lock;
    pthread_cond_t slot_released;
    server_key primary;
    size_t used_count; /* slots, including those of connections that are being set up */
    size_t scan_count;
    size_t idle_count;
    size_t retired_count;
    int64_t evicted_ns;
    pooled_connection idle[MAX_CONNECTIONS];
    retired_connection retired[MAX_RETIRED];
} connection_pool;

/* The value for the server's statement_timeout and lock_timeout. */
static inline uint32_t pool_get_server_timeout_ms(const connection_pool *pool) {
    return (uint32_t)size_min(pool->timeout_ms - pool->timeout_ms / 4, INT32_MAX);
}

/* Parses `location`, and opens no connection. After a failure there is nothing to close. */
[[nodiscard]] dibs_status pool_open(connection_pool *pool, const char *location,
                                    uint32_t timeout_ms, dibs_error *error);

/* Waits up to a second for cancelled statements to end. */
void pool_close(connection_pool *pool);

/* Acquires a slot, and sets `out` to an idle connection or, if the caller is to connect, to zeros.
 * Returns false if no slot was available by `deadline_ns`. */
[[nodiscard]] bool pool_acquire(connection_pool *pool, bool is_scan, int64_t deadline_ns,
                                pooled_connection *out);

/* Releases the slot. `connection` becomes idle, unless its handle is nullptr. */
void pool_release(connection_pool *pool, bool is_scan, pooled_connection connection);

/* Opens a non-blocking connection for the holder of a slot. Returns DIBS_UNAVAILABLE, with each
 * address and its cause, if no primary responds by `deadline_ns`. */
[[nodiscard]] dibs_status pool_connect(connection_pool *pool, int64_t deadline_ns,
                                       pooled_connection *out, dibs_error *error);

/* Retires `connection`, and with `awaits_response` cancels its statement. Also retires the idle
 * connections, which most likely have the same fault. */
void pool_retire(connection_pool *pool, pooled_connection connection, bool awaits_response);

#endif
