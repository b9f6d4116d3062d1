/* An event loop: one thread that owns a share of the connections, enforces their timeouts, and
 * drives a protocol, which reads and writes their sockets. */
#ifndef SERVER_EVENT_LOOP_H
#define SERVER_EVENT_LOOP_H

#include "server/authorizer.h"
#include "server/connection_list.h"

constexpr size_t MAX_LINGERING_SOCKETS = 8; /* for each loop */

typedef struct event_loop event_loop;

typedef struct {
    server_request request; /* first, since the completion pipe carries its address */
    connection_entry entry;
    event_loop *loop;
    const authorizer *authorizer;
    endpoint peer;
    bool needs_linger; /* the protocol sets it if it closes while the client may still be sending */
} server_connection;

/* A protocol has a handler for each loop. Only that loop's thread uses it while the loop runs. */
typedef struct server_protocol {
    /* Of the protocol's connection type, which starts with a server_connection and is zeroed. */
    size_t connection_size;
    /* Returns nullptr on failure. `descriptor` becomes readable when run_handler() has work. */
    void *(*create_handler)(struct server_protocol *protocol, int *descriptor);
    void (*free_handler)(void *handler);
    /* Returns true if run_handler() has work that `descriptor` does not signal. */
    bool (*has_pending_work)(void *handler);
    /* Does the I/O that is possible without blocking. */
    void (*run_handler)(void *handler, int64_t now_ns);
    /* Takes the socket. Calls connection_free() when it closes it, also if that is immediately. */
    void (*add_connection)(void *handler, server_connection *connection);
    /* The request that connection_enqueue_request() queued is complete. */
    void (*resume_connection)(server_connection *connection);
} server_protocol;

/* The pointers are borrowed until the loop is freed. */
typedef struct {
    server_protocol *protocol;
    const server_namespace *default_namespace;
    const authorizer *authorizer;
    request_dispatcher *dispatcher;
    server_metrics *metrics;
    size_t shard_index;
    size_t max_connections;
    int64_t idle_timeout_ms;
    int64_t request_timeout_ms;
} event_loop_options;

/* Starts the thread. Returns nullptr if memory, descriptors or threads run out. */
[[nodiscard]] event_loop *event_loop_create(const event_loop_options *options);

/* Takes ownership of `socket`. Thread-safe. */
void event_loop_add_socket(event_loop *loop, int socket, const endpoint *peer);

/* From now on, the protocol closes each connection after its response. Thread-safe. */
void event_loop_stop(event_loop *loop);
bool event_loop_is_stopping(const event_loop *loop);

/* Waits for the requests in flight. Call event_loop_stop() first. */
void event_loop_free(event_loop *loop);

/* A protocol calls these on the loop's thread, in this order for each request. */

void connection_begin_request(server_connection *connection);

/* As authorizer_check_access(), and records a successful authentication. */
access_decision connection_authorize_request(server_connection *connection,
                                             const client_credentials *credentials,
                                             int64_t *retry_after_ns);

/* As request_enqueue(). After a success, leave the connection alone until it is resumed. */
[[nodiscard]] bool connection_enqueue_request(server_connection *connection);

void connection_end_request(server_connection *connection);

/* With `needs_linger`, call it before closing the socket. */
void connection_free(server_connection *connection);

#endif
