#include "stores/postgres/pool.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/threads.h"

/* How often a waiting thread checks the retired connections. */
constexpr int64_t REAP_INTERVAL_NS = 2LL * NS_PER_MS;
/* How long a server that responds may take to end a retired connection. */
constexpr int64_t RETIRE_GRACE_NS = NS_PER_SECOND;
/* The server ignores a cancel request that arrives between two statements. */
constexpr int64_t CANCEL_INTERVAL_NS = 100LL * NS_PER_MS;
constexpr int64_t EVICTION_INTERVAL_NS = 60LL * NS_PER_SECOND;

/* Cancelling */

/* PQcancel() blocks without a timeout, so it runs on a detached thread, which shares this. */
typedef struct cancel_request {
    PGcancel *handle;
    atomic_int reference_count;
} cancel_request;

static void release_cancel_request(cancel_request *request) {
    if (request != nullptr && atomic_fetch_sub(&request->reference_count, 1) == 1) {
        libpq.PQfreeCancel(request->handle);
        free(request);
    }
}

static void *send_cancel_request(void *argument) {
    cancel_request *const request = argument;
    char message[256];
    libpq.PQcancel(request->handle, message, sizeof message);
    release_cancel_request(request);
    return nullptr;
}

static bool is_cancelling(const retired_connection *retired) {
    return retired->cancel != nullptr && retired->cancel->reference_count > 1;
}

/* After a failure the connection still counts, and the next interval tries again. */
static void start_cancel(retired_connection *retired) {
    release_cancel_request(retired->cancel);
    retired->next_cancel_ns = clock_get_ns() + CANCEL_INTERVAL_NS;
    retired->cancel = malloc(sizeof *retired->cancel);
    if (retired->cancel == nullptr) {
        return;
    }
    *retired->cancel = (cancel_request){libpq.PQgetCancel(retired->connection.handle), 2};
    pthread_t thread;
    if (start_background_thread(&thread, send_cancel_request, retired->cancel)) {
        pthread_detach(thread);
    } else {
        retired->cancel->reference_count = 1;
    }
}

/* Retired connections. These functions are called with the lock held, and do not block. */

/* Returns true once the response is complete or the connection is lost. */
static bool discard_response(PGconn *handle) {
    bool is_complete = !libpq.PQconsumeInput(handle);
    while (!is_complete && !libpq.PQisBusy(handle)) {
        PGresult *const result = libpq.PQgetResult(handle);
        is_complete = is_last_result(handle, result);
        libpq.PQclear(result);
    }
    return is_complete;
}

/* Returns true once the server has closed its side, which a backend does only by exiting. */
static bool close_gracefully(const PGconn *handle) {
    const int socket = libpq.PQsocket(handle);
    if (socket < 0 || libpq.PQstatus(handle) == CONNECTION_STARTED) {
        return true;
    }
    shutdown(socket, SHUT_WR);
    char discarded[4096];
    ssize_t size = 1;
    while (size > 0) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): MSG_DONTWAIT */
        size = recv(socket, discarded, sizeof discarded, MSG_DONTWAIT);
    }
    return size == 0 || errno != EAGAIN;
}

/* Returns true once `retired` can be freed. */
static bool advance_retired(retired_connection *retired) {
    if (retired->awaits_response && !discard_response(retired->connection.handle)) {
        if (!is_cancelling(retired) && clock_get_ns() >= retired->next_cancel_ns) {
            start_cancel(retired);
        }
        return false;
    }
    retired->awaits_response = false;
    return close_gracefully(retired->connection.handle) && !is_cancelling(retired);
}

static void free_retired(connection_pool *pool, size_t index) {
    release_cancel_request(pool->retired[index].cancel);
    libpq.PQfinish(pool->retired[index].connection.handle);
    pool->retired[index] = pool->retired[--pool->retired_count];
}

static void reap_retired(connection_pool *pool) {
    for (size_t i = pool->retired_count; i-- > 0;) {
        if (advance_retired(&pool->retired[i])) {
            free_retired(pool, i);
        }
    }
}

static void add_retired(connection_pool *pool, pooled_connection connection, bool awaits_response) {
    if (pool->retired_count == MAX_RETIRED) {
        free_retired(pool, 0);
    }
    pool->retired[pool->retired_count++] = (retired_connection){
        .connection = connection, .awaits_response = awaits_response, .retired_ns = clock_get_ns()};
    reap_retired(pool);
}

/* A proxy can lose its server and keep the client's connection open forever, which would exhaust
 * the capacity. So while most connections to `server` are retired, one is evicted each interval. */
static bool has_capacity(connection_pool *pool, const server_key *server, size_t additional_count) {
    size_t retired_count = 0;
    size_t oldest = 0;
    for (size_t i = 0; i < pool->retired_count; i++) {
        if (strcmp(pool->retired[i].connection.server.text, server->text) == 0 &&
            (retired_count++ == 0 ||
             pool->retired[i].retired_ns < pool->retired[oldest].retired_ns)) {
            oldest = i;
        }
    }
    const size_t count = pool->used_count + pool->idle_count + retired_count + additional_count;
    if (count <= MAX_CONNECTIONS || retired_count <= MAX_CONNECTIONS / 2) {
        return count <= MAX_CONNECTIONS;
    }
    const int64_t cutoff_ns = clock_get_ns() - EVICTION_INTERVAL_NS;
    if (pool->retired[oldest].retired_ns > cutoff_ns || pool->evicted_ns > cutoff_ns) {
        return false;
    }
    pool->evicted_ns = clock_get_ns();
    free_retired(pool, oldest);
    return count - 1 <= MAX_CONNECTIONS;
}

/* Slots */

dibs_status pool_open(connection_pool *pool, const char *location, uint32_t timeout_ms,
                      dibs_error *error) {
    *pool = (connection_pool){.timeout_ms = timeout_ms,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .slot_released = PTHREAD_COND_INITIALIZER};
    return url_parse(&pool->url, location, error);
}

void pool_close(connection_pool *pool) {
    while (pool->idle_count > 0) {
        libpq.PQfinish(pool->idle[--pool->idle_count].handle);
    }
    const int64_t deadline_ns = clock_get_ns() + RETIRE_GRACE_NS;
    while (pool->retired_count > 0) {
        reap_retired(pool);
        for (size_t i = pool->retired_count; i-- > 0;) {
            if (!pool->retired[i].awaits_response || clock_get_ns() >= deadline_ns) {
                free_retired(pool, i);
            }
        }
        if (pool->retired_count > 0) {
            clock_sleep(REAP_INTERVAL_NS);
        }
    }
    pthread_cond_destroy(&pool->slot_released);
    pthread_mutex_destroy(&pool->lock);
    url_free(&pool->url);
}

/* If retired connections alone fill the primary's capacity, one caller gets a slot after
 * `failover_ns`, to try the other hosts. */
static bool is_slot_available(connection_pool *pool, bool is_scan, int64_t failover_ns) {
    return (!is_scan || pool->scan_count < MAX_SCANS) &&
           (pool->idle_count > 0 || has_capacity(pool, &pool->primary, 1) ||
            (pool->used_count == 0 && clock_get_ns() >= failover_ns));
}

bool pool_acquire(connection_pool *pool, bool is_scan, int64_t deadline_ns,
                  pooled_connection *out) {
    *out = (pooled_connection){};
    const int64_t timeout_ns = (int64_t)pool->timeout_ms * NS_PER_MS;
    const int64_t failover_ns =
        deadline_ns - timeout_ns + (int64_t)size_min((size_t)timeout_ns / 4, RETIRE_GRACE_NS);
    pthread_mutex_lock(&pool->lock);
    reap_retired(pool);
    bool is_available = is_slot_available(pool, is_scan, failover_ns);
    while (!is_available && clock_get_ns() < deadline_ns) {
        const struct timespec wake_time = clock_make_timespec(clock_get_ns() + REAP_INTERVAL_NS);
        pthread_cond_clockwait(&pool->slot_released, &pool->lock, CLOCK_MONOTONIC, &wake_time);
        reap_retired(pool);
        is_available = is_slot_available(pool, is_scan, failover_ns);
    }
    if (is_available) {
        pool->used_count++;
        pool->scan_count += is_scan;
        if (pool->idle_count > 0) {
            *out = pool->idle[--pool->idle_count];
        }
    }
    pthread_mutex_unlock(&pool->lock);

    /* A server sends nothing on an idle connection unless it is closing it. */
    if (out->handle != nullptr &&
        poll(&(struct pollfd){.fd = libpq.PQsocket(out->handle), .events = POLLIN}, 1, 0) != 0) {
        libpq.PQfinish(out->handle);
        *out = (pooled_connection){};
    }
    return is_available;
}

void pool_release(connection_pool *pool, bool is_scan, pooled_connection connection) {
    pthread_mutex_lock(&pool->lock);
    pool->used_count--;
    pool->scan_count -= is_scan;
    if (connection.handle != nullptr) {
        pool->idle[pool->idle_count++] = connection;
        pool->primary = connection.server;
    }
    pthread_cond_signal(&pool->slot_released);
    pthread_mutex_unlock(&pool->lock);
}

void pool_retire(connection_pool *pool, pooled_connection connection, bool awaits_response) {
    pthread_mutex_lock(&pool->lock);
    add_retired(pool, connection, awaits_response);
    while (pool->idle_count > 0) {
        add_retired(pool, pool->idle[--pool->idle_count], false);
    }
    pthread_mutex_unlock(&pool->lock);
}

/* Finding the primary
 *
 * libpq's own search is unsuitable: in non-blocking mode it has no timeout per address, and it
 * reads a server's role from in_hot_standby, which PgBouncer caches across a promotion.
 *
 * So each address gets its own connection, which queries the role. As in RFC 8305, the next attempt
 * starts when the last one fails or after a delay, and the earlier ones keep running. */

constexpr size_t MAX_ATTEMPTS = 2 * MAX_HOSTS;
constexpr size_t MAX_ATTEMPT_DELAY_NS = 250UL * NS_PER_MS;

typedef struct {
    server_address server;
    size_t host_index;
    pooled_connection connection; /* handle is nullptr unless it is running */
    short events;
    bool awaits_role;
    bool is_primary;
    char cause[192]; /* of its failure */
} connection_attempt;

typedef struct {
    connection_pool *pool;
    int64_t deadline_ns;
    int64_t next_start_ns;
    size_t first_host_index;
    size_t resolved_host_count;
    size_t attempt_count;
    size_t started_count;
    bool out_of_memory;
    connection_attempt attempts[MAX_ATTEMPTS];
} primary_search;

/* Adds an attempt for each address of the next host, but reserves one for each later host. */
static void resolve_next_host(primary_search *search) {
    const postgres_url *const url = &search->pool->url;
    const size_t index =
        (search->first_host_index + search->resolved_host_count++) % url->host_count;
    connection_attempt next = {.server = url_get_host(url, index), .host_index = index};
    struct addrinfo *addresses = nullptr;
    const bool is_unix_socket = strchr("/@", next.server.host[0]) != nullptr; /* or is empty */
    if (!is_unix_socket && next.server.address[0] == '\0') {
        const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
        const int code = getaddrinfo(next.server.host, nullptr, &hints, &addresses);
        if (code != 0) {
            snprintf(next.cause, sizeof next.cause, "%s", gai_strerror(code));
        }
    }
    if (addresses == nullptr) {
        search->attempts[search->attempt_count++] = next;
        return;
    }
    const size_t max_count = MAX_ATTEMPTS - (url->host_count - search->resolved_host_count);
    for (const struct addrinfo *address = addresses;
         address != nullptr && search->attempt_count < max_count; address = address->ai_next) {
        getnameinfo(address->ai_addr, address->ai_addrlen, next.server.address,
                    sizeof next.server.address, nullptr, 0, NI_NUMERICHOST);
        search->attempts[search->attempt_count++] = next;
    }
    freeaddrinfo(addresses);
}

/* The server has responded or is gone, so the connection need not be retired. */
static void fail_attempt(primary_search *search, connection_attempt *self, const char *message) {
    static const char PREFIX_END[] = " failed: "; /* of libpq's "connection to server at ..." */
    const char *const prefix_end = strstr(message, PREFIX_END);
    if (prefix_end != nullptr && string_starts_with(string_wrap(message), "connection to ")) {
        message = prefix_end + strlen(PREFIX_END);
    }
    url_redact_user(&search->pool->url, message, self->cause, sizeof self->cause);
    libpq.PQfinish(self->connection.handle);
    self->connection.handle = nullptr;
    search->next_start_ns = 0;
}

static void ignore_notice(void *, const PGresult *) {
}

/* Keywords before dbname are defaults for the URL, and those after it override it. The TCP settings
 * detect a dead machine under a statement that has no timeout, and under a retired connection. */
static PGconn *start_connection(const connection_pool *pool, const server_address *server) {
    buffer location = {};
    char user_timeout_ms[16];
    snprintf(user_timeout_ms, sizeof user_timeout_ms, "%u", pool->timeout_ms / 2);
    PGconn *handle = nullptr;
    if (url_format_for_server(&pool->url, server, &location)) {
        const char *const keywords[] = {"fallback_application_name",
                                        "tcp_user_timeout",
                                        "keepalives_idle",
                                        "keepalives_interval",
                                        "dbname",
                                        "target_session_attrs",
                                        nullptr};
        const char *const values[] = {"dibs",        user_timeout_ms, "10",   "5",
                                      location.data, "any",           nullptr};
        handle = libpq.PQconnectStartParams(keywords, values, true);
        libpq.PQsetNoticeReceiver(handle, ignore_notice, nullptr);
    }
    buffer_free(&location);
    return handle;
}

static size_t count_unstarted(const primary_search *search) {
    return search->attempt_count - search->started_count + search->pool->url.host_count -
           search->resolved_host_count;
}

static bool may_connect(connection_pool *pool, const server_key *server) {
    pthread_mutex_lock(&pool->lock);
    reap_retired(pool);
    const bool is_allowed = has_capacity(pool, server, 0);
    pthread_mutex_unlock(&pool->lock);
    return is_allowed;
}

/* The delay lets every attempt start within the first half of the remaining time. */
static void start_next_attempt(primary_search *search) {
    if (search->started_count == search->attempt_count) {
        resolve_next_host(search);
    }
    connection_attempt *const self = &search->attempts[search->started_count++];
    if (self->cause[0] != '\0') {
        return;
    }
    const server_address *const server = &self->server;
    const char *const address = server->address[0] != '\0' ? server->address : server->host;
    server_key key;
    snprintf(key.text, sizeof key.text, "%s %.110s", server->port, address);
    self->connection.server = key;
    if (!may_connect(search->pool, &key)) {
        snprintf(self->cause, sizeof self->cause,
                 "max_connections=%zu reached: earlier connections have had no response",
                 MAX_CONNECTIONS);
        return;
    }
    self->connection.handle = start_connection(search->pool, server);
    self->events = POLLOUT;
    const int64_t now_ns = clock_get_ns();
    const size_t remaining_ns =
        now_ns < search->deadline_ns ? (size_t)(search->deadline_ns - now_ns) : 0;
    search->next_start_ns =
        now_ns +
        (int64_t)size_min(remaining_ns / (2 * count_unstarted(search) + 1), MAX_ATTEMPT_DELAY_NS);
    if (self->connection.handle == nullptr) {
        search->out_of_memory = true;
    } else if (libpq.PQstatus(self->connection.handle) == CONNECTION_BAD) {
        fail_attempt(search, self, libpq.PQerrorMessage(self->connection.handle));
    }
}

/* A pooler announces a process id of its own at login. If the id is the backend's, no other client
 * shares that backend, so statement_timeout is set once instead of in every round trip. */
static bool send_role_query(const connection_pool *pool, PGconn *handle) {
    char sql[160];
    snprintf(sql, sizeof sql,
             "SELECT pg_is_in_recovery(), CASE WHEN pg_backend_pid() = %d"
             " THEN set_config('statement_timeout', '%u', false) END",
             libpq.PQbackendPID(handle), pool_get_server_timeout_ms(pool));
    return libpq.PQsendQuery(handle, sql) && libpq.PQsetnonblocking(handle, true) == 0;
}

static void continue_handshake(primary_search *search, connection_attempt *self) {
    PGconn *const handle = self->connection.handle;
    const PostgresPollingStatusType step = libpq.PQconnectPoll(handle);
    self->events = step == PGRES_POLLING_WRITING ? POLLOUT : POLLIN;
    self->awaits_role = step == PGRES_POLLING_OK;
    if (step == PGRES_POLLING_FAILED ||
        (self->awaits_role && !send_role_query(search->pool, handle))) {
        fail_attempt(search, self, libpq.PQerrorMessage(handle));
    }
}

/* Returns true once the server has completed its response, as a primary. */
static bool receive_role(primary_search *search, connection_attempt *self) {
    PGconn *const handle = self->connection.handle;
    const bool is_connected = libpq.PQconsumeInput(handle);
    while (is_connected && !libpq.PQisBusy(handle)) {
        PGresult *const result = libpq.PQgetResult(handle);
        if (result == nullptr && self->is_primary) {
            return true;
        }
        const bool has_row = libpq.PQntuples(result) == 1;
        self->is_primary = has_row && libpq.PQgetvalue(result, 0, 0)[0] == 'f';
        self->connection.has_statement_timeout = has_row && libpq.PQgetlength(result, 0, 1) > 0;
        libpq.PQclear(result);
        if (!self->is_primary) {
            fail_attempt(search, self,
                         has_row ? "the server is a standby" : libpq.PQerrorMessage(handle));
            return false;
        }
    }
    if (!is_connected) {
        fail_attempt(search, self, libpq.PQerrorMessage(handle));
    }
    return false;
}

static bool has_running_attempt(const primary_search *search) {
    for (size_t i = 0; i < search->started_count; i++) {
        if (search->attempts[i].connection.handle != nullptr) {
            return true;
        }
    }
    return false;
}

/* Waits for one event, or until the next attempt is due. Returns the primary, if it was found. */
static connection_attempt *poll_attempts(primary_search *search) {
    struct pollfd sockets[MAX_ATTEMPTS];
    for (size_t i = 0; i < search->started_count; i++) {
        const connection_attempt *const self = &search->attempts[i];
        sockets[i] =
            (struct pollfd){.fd = libpq.PQsocket(self->connection.handle), .events = self->events};
    }
    const int64_t wait_ns =
        (count_unstarted(search) > 0 ? search->next_start_ns : search->deadline_ns) -
        clock_get_ns();
    const struct timespec timeout = clock_make_timespec(wait_ns > 0 ? wait_ns : 0);
    if (ppoll(sockets, search->started_count, &timeout, nullptr) <= 0) {
        return nullptr;
    }
    for (size_t i = 0; i < search->started_count; i++) {
        connection_attempt *const self = &search->attempts[i];
        if (sockets[i].revents != 0 && !self->awaits_role) {
            continue_handshake(search, self);
        } else if (sockets[i].revents != 0 && receive_role(search, self)) {
            return self;
        }
    }
    return nullptr;
}

static connection_attempt *run_search(primary_search *search) {
    connection_attempt *primary = nullptr;
    while (primary == nullptr && !search->out_of_memory && clock_get_ns() < search->deadline_ns) {
        if (count_unstarted(search) > 0 && clock_get_ns() >= search->next_start_ns) {
            start_next_attempt(search);
        } else if (has_running_attempt(search)) {
            primary = poll_attempts(search);
        } else {
            break;
        }
    }
    return primary;
}

/* Each cause gets an equal share of the message, so that none hides a later host. */
static dibs_status report_failures(const primary_search *search, dibs_error *error) {
    dibs_error report;
    error_format(&report, "%s: no primary is reachable", search->pool->url.label.text);
    char no_response[48];
    snprintf(no_response, sizeof no_response, "no response within timeout_ms=%u",
             search->pool->timeout_ms);
    for (size_t i = 0; i < search->started_count; i++) {
        const connection_attempt *const self = &search->attempts[i];
        const server_address *const server = &self->server;
        const bool shows_address = server->address[0] && strcmp(server->address, server->host) != 0;
        const size_t size = strlen(report.message);
        snprintf(report.message + size,
                 (sizeof report.message - size) / (search->started_count - i),
                 "%s %s%s%s%s%s%s: %s", i == 0 ? ":" : ";",
                 server->host[0] || shows_address ? server->host : "the default socket",
                 shows_address ? "[" : "", shows_address ? server->address : "",
                 shows_address ? "]" : "", server->port[0] ? ":" : "", server->port,
                 self->cause[0] ? self->cause : no_response);
    }
    return FAIL(error, DIBS_UNAVAILABLE, "%s", report.message);
}

dibs_status pool_connect(connection_pool *pool, int64_t deadline_ns, pooled_connection *out,
                         dibs_error *error) {
    primary_search *const search = calloc(1, sizeof *search);
    if (search == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    search->pool = pool;
    search->deadline_ns = deadline_ns;
    search->first_host_index = pool->host_index;
    const connection_attempt *const primary = run_search(search);
    for (size_t i = 0; i < search->started_count; i++) {
        const connection_attempt *const self = &search->attempts[i];
        if (self != primary && self->connection.handle != nullptr) {
            pthread_mutex_lock(&pool->lock);
            add_retired(pool, self->connection, self->awaits_role);
            pthread_mutex_unlock(&pool->lock);
        }
    }
    dibs_status status = DIBS_OK;
    if (primary != nullptr) {
        *out = primary->connection;
        pool->host_index = primary->host_index;
    } else if (search->out_of_memory) {
        status = FAIL_NO_MEMORY(error);
    } else {
        status = report_failures(search, error);
    }
    free(search);
    return status;
}
