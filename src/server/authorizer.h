/* Decides whether a client may run an operation: by the bearer token, or else by the rate limit of
 * its address. No error message quotes the token. */
#ifndef SERVER_AUTHORIZER_H
#define SERVER_AUTHORIZER_H

#include "server/rate_limiter.h"
#include "server/request.h"

constexpr size_t MIN_TOKEN_SIZE = 16;
constexpr size_t MAX_TOKEN_SIZE = 512;

typedef struct {
    char text[MAX_TOKEN_SIZE]; /* padded with zeros */
    size_t size;
} bearer_token;

/* Trims `text`. Returns DIBS_BAD_ARGUMENT if the rest is not a valid token. */
[[nodiscard]] dibs_status token_parse(bearer_token *token, string_view text, dibs_error *error);

/* Returns DIBS_IO_ERROR if `path` cannot be read, and DIBS_BAD_ARGUMENT if the token is invalid or
 * a user other than this process's and root can write the file. */
[[nodiscard]] dibs_status token_read(bearer_token *token, const char *path, dibs_error *error);

/* As token_read(), but creates a missing file with a random token, and requires that only the
 * file's owner can read it. */
[[nodiscard]] dibs_status token_read_or_create(bearer_token *token, const char *path,
                                               dibs_error *error);

typedef struct {
    bearer_token token;
    rate_limiter *limiter; /* nullptr if anonymous checks are disabled */
    ip_network proxies[64];
    size_t proxy_count;
} authorizer;

typedef struct {
    bool has_token;
    string_view token;
    ip_address address;
} client_credentials;

typedef enum : uint8_t {
    ACCESS_AUTHENTICATED,
    ACCESS_ANONYMOUS,
    /* The others deny the request. */
    ACCESS_WRONG_TOKEN,
    ACCESS_TOKEN_REQUIRED,
    ACCESS_ANONYMOUS_DISABLED,
    ACCESS_RATE_LIMITED,
} access_decision;

/* `proxies` is a comma-separated list of networks, or nullptr. Returns DIBS_BAD_ARGUMENT if it is
 * malformed or too long. */
[[nodiscard]] dibs_status authorizer_parse_proxies(authorizer *self, const char *proxies,
                                                   dibs_error *error);

/* Call it for each comma-separated list of forwarded addresses in order, with `*client` initially
 * `peer`. It stores the last hop that is not a trusted proxy, which could forge earlier hops. */
void authorizer_resolve_client(const authorizer *self, ip_address peer, string_view hops,
                               ip_address *client);

/* Thread-safe. With ACCESS_RATE_LIMITED, `retry_after_ns` is the time until a retry is admitted. */
access_decision authorizer_check_access(const authorizer *self, const server_request *request,
                                        const client_credentials *credentials,
                                        int64_t *retry_after_ns);

#endif
