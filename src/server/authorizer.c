#include "server/authorizer.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/random.h"

/* Tokens */

dibs_status token_parse(bearer_token *token, string_view text, dibs_error *error) {
    text = string_trim(text);
    bool is_valid = text.size >= MIN_TOKEN_SIZE && text.size <= MAX_TOKEN_SIZE;
    for (size_t i = 0; is_valid && i < text.size; i++) {
        is_valid = text.data[i] > ' ' && text.data[i] <= '~';
    }
    if (!is_valid) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "a token is %zu to %zu printable ASCII characters, with no space; "
                    "generate one with: openssl rand -hex 24",
                    MIN_TOKEN_SIZE, MAX_TOKEN_SIZE);
    }
    *token = (bearer_token){.size = text.size};
    memcpy(token->text, text.data, text.size);
    return DIBS_OK;
}

/* Checks the open file, since its path could name another by now. A write permission in an ACL
 * shows in the group bits. Root may own the file, as it does systemd credentials and Kubernetes
 * secrets. */
static dibs_status validate_permissions(int descriptor, bool must_be_private, dibs_error *error) {
    struct stat metadata;
    if (fstat(descriptor, &metadata) != 0) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot read the token file's permissions");
    }
    if (metadata.st_uid != geteuid() && metadata.st_uid != 0) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "the token file is owned by uid %u, who can change it; chown it to uid %u",
                    metadata.st_uid, geteuid());
    }
    if (must_be_private && (metadata.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "the token file is open to other users; remove it to get a new token");
    }
    if ((metadata.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "the token file is writable by other users (mode %04o); run chmod go-w on it",
                    metadata.st_mode & ALLPERMS);
    }
    return DIBS_OK;
}

static dibs_status read_token_file(bearer_token *token, const char *path, bool must_be_private,
                                   dibs_error *error) {
    FILE *const file = fopen(path, "re");
    if (file == nullptr) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot open the token file %s", path);
    }
    dibs_status status = validate_permissions(fileno(file), must_be_private, error);
    if (status == DIBS_OK) {
        char text[2 * MAX_TOKEN_SIZE];
        const size_t size = fread(text, 1, sizeof text, file);
        status = token_parse(token, (string_view){text, size}, error);
        if (ferror(file)) {
            status = FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot read the token");
        }
    }
    fclose(file);
    if (status != DIBS_OK) {
        error_add_prefix(error, "%s", path);
    }
    return status;
}

dibs_status token_read(bearer_token *token, const char *path, dibs_error *error) {
    return read_token_file(token, path, false, error);
}

static dibs_status create_token_file(const char *path, dibs_error *error) {
    char line[MAX_TOKEN_SIZE];
    const int size =
        snprintf(line, sizeof line, "%016" PRIx64 "%016" PRIx64 "%016" PRIx64 "\n",
                 random_generate_secret(), random_generate_secret(), random_generate_secret());
    atomic_file file;
    dibs_status status = atomic_file_begin(&file, path, error);
    if (status != DIBS_OK) {
        return status;
    }
    if (!file_write(file.descriptor, line, (size_t)size)) {
        status = FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot write %s", path);
        atomic_file_abort(&file);
        return status;
    }
    status = atomic_file_commit(&file, ATOMIC_FILE_CREATE, error);
    return status == DIBS_EXISTS ? DIBS_OK : status; /* another server created it first */
}

dibs_status token_read_or_create(bearer_token *token, const char *path, dibs_error *error) {
    const dibs_status status = access(path, F_OK) == 0 ? DIBS_OK : create_token_file(path, error);
    return status == DIBS_OK ? read_token_file(token, path, true, error) : status;
}

/* The running time depends only on `candidate.size`. */
static bool token_matches(const bearer_token *token, string_view candidate) {
    if (candidate.size > MAX_TOKEN_SIZE) {
        return false;
    }
    uint8_t difference = candidate.size != token->size;
    for (size_t i = 0; i < candidate.size; i++) {
        difference |= (uint8_t)(candidate.data[i] ^ token->text[i]);
    }
    return difference == 0;
}

/* Trusted proxies */

dibs_status authorizer_parse_proxies(authorizer *self, const char *proxies, dibs_error *error) {
    string_view list = proxies == nullptr ? (string_view){} : string_wrap(proxies);
    while (list.data != nullptr) {
        if (self->proxy_count == COUNT_OF(self->proxies)) {
            return FAIL(error, DIBS_BAD_ARGUMENT, "--trust-proxy: more than %zu",
                        self->proxy_count);
        }
        const string_view item = string_split_next(&list, ',');
        if (!network_parse(item, &self->proxies[self->proxy_count++])) {
            return FAIL(error, DIBS_BAD_ARGUMENT,
                        "--trust-proxy: '%.*s' is not an address or a network like 10.0.0.0/8",
                        STRING_EXCERPT(item));
        }
    }
    return DIBS_OK;
}

static bool is_trusted_proxy(const authorizer *self, ip_address address) {
    for (size_t i = 0; i < self->proxy_count; i++) {
        if (network_contains(&self->proxies[i], address)) {
            return true;
        }
    }
    return false;
}

void authorizer_resolve_client(const authorizer *self, ip_address peer, string_view hops,
                               ip_address *client) {
    if (!is_trusted_proxy(self, peer)) {
        return;
    }
    while (hops.data != nullptr) {
        ip_address hop;
        if (!address_parse(string_split_next(&hops, ','), &hop)) {
            *client = peer;
        } else if (!is_trusted_proxy(self, hop)) {
            *client = hop;
        }
    }
}

/* Authorization */

access_decision authorizer_check_access(const authorizer *self, const server_request *request,
                                        const client_credentials *credentials,
                                        int64_t *retry_after_ns) {
    if (request->operation == OPERATION_NONE || request->operation == OPERATION_PROBE_STORE) {
        return ACCESS_ANONYMOUS;
    }
    if (credentials->has_token) {
        return token_matches(&self->token, credentials->token) ? ACCESS_AUTHENTICATED
                                                               : ACCESS_WRONG_TOKEN;
    }
    if (request->operation != OPERATION_CHECK) {
        return ACCESS_TOKEN_REQUIRED;
    }
    if (self->limiter == nullptr) {
        return ACCESS_ANONYMOUS_DISABLED;
    }
    *retry_after_ns = rate_limiter_admit(self->limiter, credentials->address, request->start_ns);
    return *retry_after_ns > 0 ? ACCESS_RATE_LIMITED : ACCESS_ANONYMOUS;
}
