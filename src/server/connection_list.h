/* The connections of one event loop, in the order in which they time out or are evicted.
 *
 *                      anonymous         authenticated
 *     IDLE             oldest..newest    oldest..newest     both also in the probe queue
 *     TRANSFERRING     oldest..newest    oldest..newest
 *     SUSPENDED        oldest..newest    oldest..newest     never dropped
 *
 * 1. A timeout runs from the start of a state, so sending bytes slowly does not extend it.
 * 2. At the connection limit, the anonymous connection that has stalled longest is evicted, or else
 *    the oldest idle authenticated one. So no limit for each address is needed, which would
 *    throttle a reverse proxy.
 * 3. A protocol may report nothing of a request until its first line is complete. So an idle
 *    connection is probed at intervals: if the kernel has received more bytes than its requests
 *    account for, the next request has begun. A busy connection is never probed. */
#ifndef SERVER_CONNECTION_LIST_H
#define SERVER_CONNECTION_LIST_H

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

typedef enum : uint8_t {
    CONNECTION_CLOSED,       /* not in the list */
    CONNECTION_IDLE,         /* until the protocol or a probe finds the start of a request */
    CONNECTION_TRANSFERRING, /* the client is sending a request, or receiving a response */
    CONNECTION_SUSPENDED,    /* a work queue has its request */
    CONNECTION_STATE_COUNT
} connection_state;

typedef struct connection_entry {
    TAILQ_ENTRY(connection_entry) state_link;
    TAILQ_ENTRY(connection_entry) probe_link; /* while idle */
    int64_t state_start_ns;
    int64_t probed_ns;
    /* The protocol adds to these two: the bytes of its requests, and the line endings that it would
     * skip between requests without counting them. */
    uint64_t parsed_bytes;
    uint64_t optional_crlf_count;
    int socket;
    connection_state state;
    bool is_authenticated; /* by any of its requests */
} connection_entry;

typedef struct {
    TAILQ_HEAD(connection_queue, connection_entry) queues[CONNECTION_STATE_COUNT][2];
    struct connection_queue probe_queue; /* ordered by probed_ns */
    size_t count;
} connection_list;

void connection_list_init(connection_list *list);

bool connection_list_has_state(const connection_list *list, connection_state state);

/* Inserts, moves or, with CONNECTION_CLOSED, removes the entry. */
void connection_list_set_state(connection_list *list, connection_entry *entry,
                               connection_state state, int64_t now_ns);

/* Marks an entry that is in the list, without restarting its timeout. */
void connection_list_set_authenticated(connection_list *list, connection_entry *entry);

/* Counts every byte received so far as parsed, after a request whose size is unknown. */
void connection_entry_sync_parsed_bytes(connection_entry *entry);

/* Probes idle entries last probed before `cutoff_ns`, and moves those with a partial request to
 * CONNECTION_TRANSFERRING. One call probes only a few, and returns true if more are due. */
bool connection_list_probe_idle(connection_list *list, int64_t cutoff_ns, int64_t now_ns);

/* Each of these shuts down sockets, removes their entries, and returns their number. */
size_t connection_list_drop_expired(connection_list *list, connection_state state,
                                    int64_t cutoff_ns);
size_t connection_list_evict(connection_list *list, size_t max_count);

/* Drops the entries that became idle from `start_ns` until `end_ns` and are at end of file. */
void connection_list_drop_half_closed(connection_list *list, int64_t start_ns, int64_t end_ns);

#endif
