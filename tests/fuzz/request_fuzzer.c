/* Any bytes, sent over loopback to a real server in this process, cause no 500 or 503.
 * A length given as `?` is filled in. $DIBS_STORE is the store. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/fuzzing.h"
#include "http/http.h"
#include "server/server.h"

static const char TOKEN[] = "the-token-of-the-fuzzer";
static const char LENGTH_PLACEHOLDER[] = "Content-Length: ?\r\n\r\n";

/* Ends incomplete headers, and then the connection. Only an incomplete body times out. */
static const char TERMINATOR[] = "\r\n\r\nGET /healthz HTTP/1.0\r\n\r\n";
static const struct timeval RECEIVE_TIMEOUT = {.tv_usec = 20000};

static void ignore_failure(const char *) {
}

static void *run_server(void *instance) {
    server_run(instance, -1);
    return nullptr;
}

static endpoint start_server(void) {
    const server_options options = {.listen_address = "127.0.0.1:0",
                                    .trusted_proxies = "127.0.0.0/8",
                                    .anonymous_checks_per_minute = 6000,
                                    .anonymous_burst_size = 10,
                                    .thread_count = 1,
                                    .max_connections = 64,
                                    .idle_timeout_ms = 60000,
                                    .request_timeout_ms = 60000,
                                    .queue_timeout_ms = 60000,
                                    .log_failure = ignore_failure};
    server *instance = nullptr;
    server_protocol *protocol = nullptr;
    dibs_checker *checker = nullptr;
    bearer_token token;
    pthread_t acceptor;
    endpoint address;
    assert_ok(token_parse(&token, string_wrap(TOKEN), nullptr));
    assert_ok(dibs_open(&checker, getenv("DIBS_STORE"), nullptr, nullptr));
    assert_ok(server_create(&instance, &options, nullptr));
    assert_ok(http_create_protocol(&protocol, "https://example.com", nullptr));
    assert_ok(server_start(instance, protocol, checker, &token, nullptr));
    assert_int_equal(pthread_create(&acceptor, nullptr, run_server, instance), 0);
    const endpoint_text text = server_format_address(instance);
    assert_true(endpoint_parse(string_wrap(text.text), &address));
    return address;
}

/* The server may close the connection before it has read everything. */
static void send_request(int connection, const char *data, size_t size) {
    const char *const length = memmem(data, size, LENGTH_PLACEHOLDER, strlen(LENGTH_PLACEHOLDER));
    if (length != nullptr) {
        const size_t prefix_size = (size_t)(length - data);
        send(connection, data, prefix_size, MSG_NOSIGNAL | MSG_MORE);
        data = length + strlen(LENGTH_PLACEHOLDER);
        size -= prefix_size + strlen(LENGTH_PLACEHOLDER);
        char line[64];
        snprintf(line, sizeof line, "Content-Length: %zu\r\n\r\n", size);
        send(connection, line, strlen(line), MSG_NOSIGNAL | MSG_MORE);
    }
    send(connection, data, size, MSG_NOSIGNAL | MSG_MORE);
    send(connection, TERMINATOR, strlen(TERMINATOR), MSG_NOSIGNAL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static endpoint address;
    if (address.any.sa_family == AF_UNSPEC) {
        address = start_server();
    }
    const int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(TEMP_FAILURE_RETRY(connect(connection, &address.any, sizeof address.v4)), 0);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &RECEIVE_TIMEOUT, sizeof RECEIVE_TIMEOUT);
    send_request(connection, (const char *)data, size);
    char response[1 << 16];
    ssize_t received_size = 0;
    while ((received_size = TEMP_FAILURE_RETRY(read(connection, response, sizeof response))) > 0) {
        /* A response can quote the request, but never a raw CR. */
        assert_false(string_contains((string_view){response, (size_t)received_size},
                                     " Internal Server Error\r"));
        assert_false(string_contains((string_view){response, (size_t)received_size},
                                     " Service Unavailable\r"));
    }
    /* A reset leaves no port in TIME_WAIT. */
    setsockopt(connection, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    close(connection);
    return 0;
}
