/* A server for any protocol: a listener, event loops and work queues.
 *
 *     listener --> event loop --> protocol --> request --> work queue --> checker --> store
 *                      ^                          |            |
 *                      |               answered from memory    |
 *                      +------------- completion pipe ---------+
 *
 * An event loop never waits for the store, except to read the latest changes of a local one. The
 * connection of any other request is suspended until a worker has completed the request. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "server/event_loop.h"

typedef struct server server;

/* The strings are borrowed until the server is freed. */
typedef struct {
    const char *listen_address;
    const char *trusted_proxies;          /* as for authorizer_parse_proxies() */
    uint64_t anonymous_checks_per_minute; /* 0 disables anonymous checks */
    uint64_t anonymous_burst_size;
    uint64_t thread_count;
    uint64_t max_connections;
    int64_t idle_timeout_ms;    /* between requests */
    int64_t request_timeout_ms; /* to send a request, and again to receive its response */
    int64_t queue_timeout_ms;
    /* Called from any thread, at most once a second. `message` has no user data. */
    void (*log_failure)(const char *message);
} server_options;

/* Binds the address, but does not listen yet. Returns DIBS_BAD_ARGUMENT if an option is invalid,
 * and DIBS_IO_ERROR if the address is unavailable. */
[[nodiscard]] dibs_status server_create(server **out, const server_options *options,
                                        dibs_error *error);

/* False under DIBS_RULE_EMAIL, to prevent account enumeration. */
bool server_allows_anonymous_checks(const server_options *options, const dibs_checker *checker);

/* Starts the threads and listens. Borrows `protocol` and `checker` until the server is freed. */
[[nodiscard]] dibs_status server_start(server *self, server_protocol *protocol,
                                       dibs_checker *checker, const bearer_token *token,
                                       dibs_error *error);

endpoint_text server_format_address(const server *self);

/* Accepts connections until `stop_descriptor` is readable. */
void server_run(server *self, int stop_descriptor);

/* Accepts nullptr. Waits for the requests in flight. */
void server_free(server *self);

#endif
