#include "server/event_loop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/threads.h"

/* The longest time between checks of the timeouts, and the grace period after a stop. */
static constexpr int TICK_MS = 100;
static constexpr int64_t TICK_NS = (int64_t)TICK_MS * NS_PER_MS;
static constexpr int64_t LINGER_NS = (int64_t)2 * NS_PER_SECOND;

/* A partial request is detected within this fraction of the request timeout. */
static constexpr int64_t PROBES_PER_REQUEST_TIMEOUT = 10;

/* Indexes into the array for poll(). */
enum : uint8_t {
    POLL_PIPE,
    POLL_HANDLER,
    POLL_FIRST_LINGERING
};

struct event_loop {
    event_loop_options options;
    metrics_shard *metrics;
    void *handler;
    int completion_pipe[2]; /* carries the addresses of new and of resumed connections */
    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping;

    int64_t now_ns;   /* the start of this iteration */
    int64_t swept_ns; /* connections idle since before this have been tested for end of file */
    bool has_due_probes;
    connection_list connections;

    struct pollfd polled[POLL_FIRST_LINGERING + MAX_LINGERING_SOCKETS];
    int64_t linger_deadlines_ns[MAX_LINGERING_SOCKETS];
    size_t lingering_count;
};

/* Lingering close. Closing a socket with unread input resets the connection, and a client that is
 * still sending a rejected request would never see the response. */

/* Keeps a duplicate of `socket` open, unless MAX_LINGERING_SOCKETS already are. */
static void start_lingering(event_loop *loop, int socket) {
    const size_t index = loop->lingering_count;
    const int duplicate = index < MAX_LINGERING_SOCKETS ? fcntl(socket, F_DUPFD_CLOEXEC, 0) : -1;
    if (duplicate >= 0) {
        loop->polled[POLL_FIRST_LINGERING + index] = (struct pollfd){duplicate, .events = POLLIN};
        loop->linger_deadlines_ns[index] = loop->now_ns + LINGER_NS;
        loop->lingering_count++;
    }
}

/* Returns false at end of file, or after an error. */
static bool discard_input(int socket) {
    char input[1 << 16];
    const ssize_t size = recv(socket, input, sizeof input, MSG_DONTWAIT);
    return size > 0 || (size < 0 && errno == EAGAIN);
}

static void drain_lingering_sockets(event_loop *loop, int64_t now_ns) {
    struct pollfd *const sockets = &loop->polled[POLL_FIRST_LINGERING];
    size_t open_count = 0;
    for (size_t i = 0; i < loop->lingering_count; i++) {
        if (now_ns < loop->linger_deadlines_ns[i] && discard_input(sockets[i].fd)) {
            sockets[open_count] = sockets[i];
            loop->linger_deadlines_ns[open_count++] = loop->linger_deadlines_ns[i];
        } else {
            close(sockets[i].fd);
        }
    }
    loop->lingering_count = open_count;
}

/* Connections */

/* A connection that was dropped stays closed until the protocol notices and frees it. */
static void set_state(server_connection *connection, connection_state state) {
    event_loop *const loop = connection->loop;
    if (connection->entry.state != CONNECTION_CLOSED) {
        connection_list_set_state(&loop->connections, &connection->entry, state, loop->now_ns);
    }
}

void connection_begin_request(server_connection *connection) {
    connection->request.start_ns = clock_get_ns();
    if (connection->entry.state == CONNECTION_IDLE) { /* else a probe has started the timeout */
        set_state(connection, CONNECTION_TRANSFERRING);
    }
}

access_decision connection_authorize_request(server_connection *connection,
                                             const client_credentials *credentials,
                                             int64_t *retry_after_ns) {
    server_request *const request = &connection->request;
    const access_decision decision =
        authorizer_check_access(connection->authorizer, request, credentials, retry_after_ns);
    request->is_authenticated = decision == ACCESS_AUTHENTICATED;
    if (request->is_authenticated && !connection->entry.is_authenticated) {
        /* Already now, so that anonymous clients cannot evict it while it sends the rest. */
        connection_list_set_authenticated(&connection->loop->connections, &connection->entry);
    }
    return decision;
}

bool connection_enqueue_request(server_connection *connection) {
    const bool is_queued = request_enqueue(&connection->request);
    if (is_queued) {
        set_state(connection, CONNECTION_SUSPENDED);
    }
    return is_queued;
}

void connection_end_request(server_connection *connection) {
    server_request *const request = &connection->request;
    request->operation = OPERATION_NONE;
    request->arguments = (request_arguments){};
    request->is_authenticated = false;
    request->queue = nullptr;
    set_state(connection, CONNECTION_IDLE);
}

void connection_free(server_connection *connection) {
    event_loop *const loop = connection->loop;
    if (connection->needs_linger) {
        start_lingering(loop, connection->entry.socket);
    }
    set_state(connection, CONNECTION_CLOSED);
    free(connection);
    loop->options.metrics->connection_count--;
}

static void add_connection(event_loop *loop, server_connection *connection) {
    const size_t max_connections = loop->options.max_connections;
    metrics_add(loop->metrics, COUNTER_DROPPED_CONNECTIONS,
                connection_list_evict(&loop->connections, max_connections - 1));
    if (loop->connections.count >= max_connections) {
        close(connection->entry.socket);
        connection_free(connection);
        return;
    }
    connection_list_set_state(&loop->connections, &connection->entry, CONNECTION_IDLE,
                              loop->now_ns);
    loop->options.protocol->add_connection(loop->handler, connection);
}

/* The loop's thread */

static void read_completion_pipe(event_loop *loop) {
    void *message[MAX_REQUESTS_PER_BATCH];
    const ssize_t size = read(loop->completion_pipe[0], message, sizeof message);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *message; i++) {
        server_connection *const connection = message[i];
        if (connection->entry.state == CONNECTION_SUSPENDED) {
            set_state(connection, CONNECTION_TRANSFERRING);
            loop->options.protocol->resume_connection(connection);
        } else {
            add_connection(loop, connection);
        }
    }
}

static void enforce_timeouts(event_loop *loop) {
    connection_list *const list = &loop->connections;
    const int64_t now_ns = loop->now_ns;
    const int64_t idle_timeout_ns = loop->options.idle_timeout_ms * NS_PER_MS;
    const int64_t request_timeout_ns = loop->options.request_timeout_ms * NS_PER_MS;
    metrics_add(loop->metrics, COUNTER_DROPPED_CONNECTIONS,
                connection_list_drop_expired(list, CONNECTION_IDLE, now_ns - idle_timeout_ns) +
                    connection_list_drop_expired(list, CONNECTION_TRANSFERRING,
                                                 now_ns - request_timeout_ns));

    /* An edge-triggered protocol can miss an end of file that arrived with the last request. Only
     * connections that have been idle for a tick are tested, so busy ones cost no system call. */
    const int64_t sweep_end_ns = now_ns - TICK_NS;
    if (sweep_end_ns - loop->swept_ns >= TICK_NS) {
        connection_list_drop_half_closed(list, loop->swept_ns, sweep_end_ns);
        loop->swept_ns = sweep_end_ns;
    }
    loop->has_due_probes = connection_list_probe_idle(
        list, now_ns - request_timeout_ns / PROBES_PER_REQUEST_TIMEOUT, now_ns);
}

/* Returns true if the completion pipe was readable. */
static bool run_iteration(event_loop *loop) {
    const server_protocol *const protocol = loop->options.protocol;
    const bool has_work = loop->has_due_probes || protocol->has_pending_work(loop->handler);
    const int ready_count =
        poll(loop->polled, POLL_FIRST_LINGERING + loop->lingering_count, has_work ? 0 : TICK_MS);
    loop->now_ns = clock_get_ns();
    const bool is_pipe_readable = ready_count > 0 && loop->polled[POLL_PIPE].revents != 0;
    if (is_pipe_readable) {
        read_completion_pipe(loop);
    }
    protocol->run_handler(loop->handler, loop->now_ns);
    drain_lingering_sockets(loop, loop->now_ns);
    enforce_timeouts(loop);
    return is_pipe_readable;
}

static void *run_loop(void *argument) {
    event_loop *const loop = argument;
    while (!loop->is_stopping) {
        run_iteration(loop);
    }
    /* The grace period is for requests that were sent but have not arrived. */
    const int64_t grace_end_ns = clock_get_ns() + TICK_NS;
    while (run_iteration(loop) || loop->now_ns < grace_end_ns ||
           connection_list_has_state(&loop->connections, CONNECTION_TRANSFERRING) ||
           connection_list_has_state(&loop->connections, CONNECTION_SUSPENDED)) {
    }
    return nullptr;
}

/* Other threads */

event_loop *event_loop_create(const event_loop_options *options) {
    event_loop *const loop = calloc(1, sizeof *loop);
    if (loop == nullptr || pipe2(loop->completion_pipe, O_CLOEXEC) != 0) {
        free(loop);
        return nullptr;
    }
    loop->options = *options;
    loop->metrics = &options->metrics->shards[options->shard_index];
    connection_list_init(&loop->connections);
    loop->polled[POLL_PIPE] = (struct pollfd){loop->completion_pipe[0], .events = POLLIN};
    loop->polled[POLL_HANDLER].events = POLLIN;
    loop->handler =
        options->protocol->create_handler(options->protocol, &loop->polled[POLL_HANDLER].fd);
    loop->has_thread =
        loop->handler != nullptr && start_background_thread(&loop->thread, run_loop, loop);
    if (!loop->has_thread) {
        event_loop_free(loop);
        return nullptr;
    }
    return loop;
}

void event_loop_add_socket(event_loop *loop, int socket, const endpoint *peer) {
    server_connection *const connection = calloc(1, loop->options.protocol->connection_size);
    if (connection == nullptr) {
        close(socket);
        return;
    }
    *connection = (server_connection){
        .request = {.target_namespace = loop->options.default_namespace,
                    .dispatcher = loop->options.dispatcher,
                    .metrics = loop->metrics,
                    .completion_pipe = loop->completion_pipe[1]},
        .entry.socket = socket,
        .loop = loop,
        .authorizer = loop->options.authorizer,
        .peer = *peer,
    };
    loop->options.metrics->connection_count++;
    file_write(loop->completion_pipe[1], &(void *){connection}, sizeof(void *));
}

void event_loop_stop(event_loop *loop) {
    loop->is_stopping = true;
}

bool event_loop_is_stopping(const event_loop *loop) {
    return loop->is_stopping;
}

void event_loop_free(event_loop *loop) {
    if (loop->has_thread) {
        pthread_join(loop->thread, nullptr);
    }
    if (loop->handler != nullptr) {
        loop->options.protocol->free_handler(loop->handler);
    }
    drain_lingering_sockets(loop, INT64_MAX);
    close(loop->completion_pipe[0]);
    close(loop->completion_pipe[1]);
    free(loop);
}
