#include "server/server.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "checker/checker.h"

/* Connections that are accepted beyond the limit while the loops are still evicting others. */
static constexpr size_t MAX_EXCESS_CONNECTIONS = 32;
static constexpr size_t STORE_DESCRIPTORS = 64;
/* A loop's own, and those that the store opens for the loop and its share of the workers. */
static constexpr size_t DESCRIPTORS_PER_LOOP = MAX_LINGERING_SOCKETS + 16;
static constexpr int ACCEPT_BACKOFF_MS = 1;

struct server {
    server_options options;
    server_namespace default_namespace;
    authorizer authorizer;
    server_metrics metrics;
    request_dispatcher *dispatcher;
    int listener;
    endpoint address;
    size_t max_connections;
    size_t accepted_count;
    size_t loop_count;
    event_loop *loops[];
};

/* Raises the limit on open files to the hard limit, and reserves some of them for the store. */
static dibs_status set_connection_limit(server *self, dibs_error *error) {
    const size_t thread_count = self->options.thread_count;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    const size_t reserved_count =
        STORE_DESCRIPTORS + MAX_EXCESS_CONNECTIONS + thread_count * DESCRIPTORS_PER_LOOP;
    if (limit.rlim_max < reserved_count + thread_count) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "%zu threads need more than %zu open files; raise the limit or lower --threads",
                    thread_count, reserved_count);
    }
    self->max_connections = size_max(
        size_min(self->options.max_connections, limit.rlim_max - reserved_count), thread_count);
    return DIBS_OK;
}

static dibs_status bind_listener(server *self, dibs_error *error) {
    const char *const text = self->options.listen_address;
    endpoint *const address = &self->address;
    if (!endpoint_parse(string_wrap(text), address)) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "--listen: '%s' is not an address and port like 127.0.0.1:8080 or [::1]:8080",
                    text);
    }
    self->listener = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    socklen_t size = sizeof *address;
    if (self->listener < 0 ||
        setsockopt(self->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(self->listener, &address->any, size) != 0 ||
        getsockname(self->listener, &address->any, &size) != 0) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot listen on %s", text);
    }
    return DIBS_OK;
}

dibs_status server_create(server **out, const server_options *options, dibs_error *error) {
    server *const self = calloc(1, sizeof *self + options->thread_count * sizeof(event_loop *));
    if (self == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    self->options = *options;
    self->listener = -1;
    dibs_status status =
        authorizer_parse_proxies(&self->authorizer, options->trusted_proxies, error);
    if (status == DIBS_OK) {
        status = set_connection_limit(self, error);
    }
    if (status == DIBS_OK) {
        status = bind_listener(self, error);
    }
    if (status != DIBS_OK) {
        server_free(self);
        return status;
    }
    *out = self;
    return DIBS_OK;
}

bool server_allows_anonymous_checks(const server_options *options, const dibs_checker *checker) {
    return options->anonymous_checks_per_minute > 0 &&
           checker_get_settings(checker)->rule != DIBS_RULE_EMAIL;
}

static bool create_rate_limiter(server *self) {
    const server_options *const options = &self->options;
    if (!server_allows_anonymous_checks(options, self->default_namespace.checker)) {
        return true;
    }
    self->authorizer.limiter =
        rate_limiter_create(options->anonymous_checks_per_minute, options->anonymous_burst_size);
    return self->authorizer.limiter != nullptr;
}

static bool create_metrics(server *self) {
    const size_t size = self->options.thread_count * sizeof(metrics_shard);
    self->metrics.shards = aligned_alloc(alignof(metrics_shard), size);
    if (self->metrics.shards == nullptr) {
        return false;
    }
    memset(self->metrics.shards, 0, size);
    self->metrics.shard_count = self->options.thread_count;
    return true;
}

static bool start_threads(server *self, server_protocol *protocol) {
    const server_options *const options = &self->options;
    self->dispatcher = dispatcher_create((dispatcher_options){
        .metrics = &self->metrics,
        .max_workers_per_queue = options->thread_count,
        .max_concurrent_writes = checker_get_max_concurrent_writes(self->default_namespace.checker),
        .queue_timeout_ms = options->queue_timeout_ms,
        .log_failure = options->log_failure,
    });
    if (self->dispatcher == nullptr) {
        return false;
    }
    for (; self->loop_count < options->thread_count; self->loop_count++) {
        self->loops[self->loop_count] = event_loop_create(&(event_loop_options){
            .protocol = protocol,
            .default_namespace = &self->default_namespace,
            .authorizer = &self->authorizer,
            .dispatcher = self->dispatcher,
            .metrics = &self->metrics,
            .shard_index = self->loop_count,
            .max_connections = self->max_connections / options->thread_count,
            .idle_timeout_ms = options->idle_timeout_ms,
            .request_timeout_ms = options->request_timeout_ms,
        });
        if (self->loops[self->loop_count] == nullptr) {
            return false;
        }
    }
    return true;
}

dibs_status server_start(server *self, server_protocol *protocol, dibs_checker *checker,
                         const bearer_token *token, dibs_error *error) {
    self->default_namespace.checker = checker;
    self->authorizer.token = *token;
    if (!create_rate_limiter(self) || !create_metrics(self) || !start_threads(self, protocol)) {
        return FAIL(error, DIBS_NO_MEMORY, "out of memory, threads or open files");
    }
    if (listen(self->listener, SOMAXCONN) != 0) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot listen on %s",
                          self->options.listen_address);
    }
    return DIBS_OK;
}

endpoint_text server_format_address(const server *self) {
    return endpoint_format(&self->address);
}

/* Distributes pending connections round-robin. Returns false if some remain in the backlog. */
static bool accept_connections(server *self) {
    const size_t limit = self->max_connections + MAX_EXCESS_CONNECTIONS;
    for (size_t i = 0; i < SOMAXCONN && self->metrics.connection_count < limit; i++) {
        endpoint peer = {};
        socklen_t size = sizeof peer;
        const int socket = accept4(self->listener, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0) {
            return errno == EAGAIN;
        }
        event_loop_add_socket(self->loops[self->accepted_count++ % self->loop_count], socket,
                              &peer);
    }
    return false;
}

void server_run(server *self, int stop_descriptor) {
    struct pollfd polled[] = {{.fd = stop_descriptor, .events = POLLIN},
                              {.fd = self->listener, .events = POLLIN}};
    for (bool is_drained = true; polled[0].revents == 0; is_drained = accept_connections(self)) {
        poll(polled, is_drained ? 2 : 1, is_drained ? -1 : ACCEPT_BACKOFF_MS);
    }
}

void server_free(server *self) {
    if (self == nullptr) {
        return;
    }
    if (self->listener >= 0) {
        close(self->listener);
    }
    for (size_t i = 0; i < self->loop_count; i++) {
        event_loop_stop(self->loops[i]);
    }
    for (size_t i = 0; i < self->loop_count; i++) {
        event_loop_free(self->loops[i]);
    }
    dispatcher_free(self->dispatcher);
    rate_limiter_free(self->authorizer.limiter);
    free(self->metrics.shards);
    free(self);
}
