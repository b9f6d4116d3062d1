#include "server/connection_list.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/bytes.h"
#include "base/compiler.h"

/* Bounds how long probes delay the requests of other connections. */
static constexpr size_t MAX_PROBES_PER_CALL = 32;

void connection_list_init(connection_list *list) {
    list->count = 0;
    TAILQ_INIT(&list->probe_queue);
    for (connection_state state = 0; state < CONNECTION_STATE_COUNT; state++) {
        TAILQ_INIT(&list->queues[state][false]);
        TAILQ_INIT(&list->queues[state][true]);
    }
}

static void schedule_probe(connection_list *list, connection_entry *entry, int64_t now_ns) {
    entry->probed_ns = now_ns;
    TAILQ_INSERT_TAIL(&list->probe_queue, entry, probe_link);
}

void connection_list_set_state(connection_list *list, connection_entry *entry,
                               connection_state state, int64_t now_ns) {
    if (entry->state != CONNECTION_CLOSED) {
        TAILQ_REMOVE(&list->queues[entry->state][entry->is_authenticated], entry, state_link);
        list->count--;
    }
    if (entry->state == CONNECTION_IDLE) {
        TAILQ_REMOVE(&list->probe_queue, entry, probe_link);
    }
    if (state == CONNECTION_IDLE) {
        schedule_probe(list, entry, now_ns);
    }
    entry->state = state;
    entry->state_start_ns = now_ns;
    if (state != CONNECTION_CLOSED) {
        TAILQ_INSERT_TAIL(&list->queues[state][entry->is_authenticated], entry, state_link);
        list->count++;
    }
}

void connection_list_set_authenticated(connection_list *list, connection_entry *entry) {
    struct connection_queue *const queues = list->queues[entry->state];
    TAILQ_REMOVE(&queues[entry->is_authenticated], entry, state_link);
    entry->is_authenticated = true;
    connection_entry *older = TAILQ_LAST(&queues[true], connection_queue);
    while (older != nullptr && older->state_start_ns > entry->state_start_ns) {
        older = TAILQ_PREV(older, connection_queue, state_link);
    }
    if (older == nullptr) {
        TAILQ_INSERT_HEAD(&queues[true], entry, state_link);
    } else {
        TAILQ_INSERT_AFTER(&queues[true], older, entry, state_link);
    }
}

/* Returns 0 on failure, which leaves the connection to the idle timeout. */
static uint64_t get_received_bytes(int socket) {
    struct tcp_info info = {};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_bytes_received;
}

void connection_entry_sync_parsed_bytes(connection_entry *entry) {
    entry->parsed_bytes = get_received_bytes(entry->socket);
}

/* The protocol has consumed the unparsed bytes, so only their number shows whether they can be
 * optional line endings. A partial request that is mistaken for them has the idle timeout. */
static bool has_partial_request(connection_entry *entry) {
    const uint64_t received_bytes = get_received_bytes(entry->socket);
    if (received_bytes > entry->parsed_bytes) {
        const uint64_t unparsed_bytes = received_bytes - entry->parsed_bytes;
        if (unparsed_bytes % 2 != 0 || unparsed_bytes / 2 > entry->optional_crlf_count) {
            return true;
        }
        entry->optional_crlf_count -= unparsed_bytes / 2;
    }
    /* Only the line ending after the latest request can still arrive. */
    entry->optional_crlf_count = size_min(entry->optional_crlf_count, 1);
    /* parsed_bytes is higher if requests were pipelined behind a sync, which counts them twice. */
    entry->parsed_bytes = received_bytes;
    return false;
}

bool connection_list_probe_idle(connection_list *list, int64_t cutoff_ns, int64_t now_ns) {
    for (size_t i = 0; i < MAX_PROBES_PER_CALL; i++) {
        connection_entry *const entry = TAILQ_FIRST(&list->probe_queue);
        if (entry == nullptr || entry->probed_ns >= cutoff_ns) {
            return false;
        }
        if (has_partial_request(entry)) {
            connection_list_set_state(list, entry, CONNECTION_TRANSFERRING, now_ns);
        } else {
            TAILQ_REMOVE(&list->probe_queue, entry, probe_link);
            schedule_probe(list, entry, now_ns);
        }
    }
    return true;
}

static void drop_connection(connection_list *list, connection_entry *entry) {
    shutdown(entry->socket, SHUT_RDWR);
    connection_list_set_state(list, entry, CONNECTION_CLOSED, 0);
}

/* Returns nullptr if both queues are empty. */
static connection_entry *find_oldest(const struct connection_queue *first,
                                     const struct connection_queue *second) {
    connection_entry *const a = TAILQ_FIRST(first);
    connection_entry *const b = TAILQ_FIRST(second);
    return a == nullptr || (b != nullptr && b->state_start_ns < a->state_start_ns) ? b : a;
}

size_t connection_list_drop_expired(connection_list *list, connection_state state,
                                    int64_t cutoff_ns) {
    const struct connection_queue *const queues = list->queues[state];
    const size_t initial_count = list->count;
    connection_entry *oldest = nullptr;
    while ((oldest = find_oldest(&queues[false], &queues[true])) != nullptr &&
           oldest->state_start_ns < cutoff_ns) {
        drop_connection(list, oldest);
    }
    return initial_count - list->count;
}

size_t connection_list_evict(connection_list *list, size_t max_count) {
    const struct connection_queue *const idle = list->queues[CONNECTION_IDLE];
    const struct connection_queue *const transferring = list->queues[CONNECTION_TRANSFERRING];
    const size_t initial_count = list->count;
    while (list->count > max_count) {
        connection_entry *victim = find_oldest(&idle[false], &transferring[false]);
        victim = victim != nullptr ? victim : TAILQ_FIRST(&idle[true]);
        if (victim == nullptr) {
            break;
        }
        drop_connection(list, victim);
    }
    return initial_count - list->count;
}

static bool is_at_end_of_file(int socket) {
    char next_byte = 0;
    return recv(socket, &next_byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
}

void connection_list_drop_half_closed(connection_list *list, int64_t start_ns, int64_t end_ns) {
    for (size_t i = 0; i < COUNT_OF(list->queues[CONNECTION_IDLE]); i++) {
        connection_entry *entry = TAILQ_LAST(&list->queues[CONNECTION_IDLE][i], connection_queue);
        while (entry != nullptr && entry->state_start_ns >= start_ns) {
            connection_entry *const older = TAILQ_PREV(entry, connection_queue, state_link);
            if (entry->state_start_ns < end_ns && is_at_end_of_file(entry->socket)) {
                drop_connection(list, entry);
            }
            entry = older;
        }
    }
}

bool connection_list_has_state(const connection_list *list, connection_state state) {
    return find_oldest(&list->queues[state][false], &list->queues[state][true]) != nullptr;
}
