#include "stores/postgres/libpq.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

DEFINE_LIBRARY(libpq, LIBPQ_FUNCTIONS, LIBPQ_SONAME)

/* The server truncates a longer user name, also in its messages. */
constexpr size_t MAX_USER_SIZE = 63;

/* Copies `location` to url->base without dibs_durability, which libpq would reject. */
static dibs_status extract_durability(postgres_url *url, const char *location, dibs_error *error) {
    url->base = malloc(strlen(location) + 2);
    if (url->base == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    const char *separator = strchrnul(location, '?');
    char *end = mempcpy(url->base, location, (size_t)(separator - location));
    *end++ = '?';
    while (separator[0] != '\0' && separator[1] != '\0') {
        string_view option = {separator + 1, strcspn(separator + 1, "&")};
        separator += option.size + 1;
        if (!string_consume_prefix(&option, "dibs_durability=")) {
            end = mempcpy(end, option.data, option.size);
            *end++ = '&';
        } else if (string_equals(option, string_wrap("unchecked"))) {
            url->checks_durability = false;
        } else {
            return FAIL(error, DIBS_BAD_ARGUMENT,
                        "%s: the only value of the URL option dibs_durability is unchecked",
                        url->label.text);
        }
    }
    *end = '\0';
    return DIBS_OK;
}

/* libpq applies PGHOST, a service file and the default user only when it starts a connection. The
 * invalid sslmode stops it before any I/O, and the password keeps it from reading ~/.pgpass. */
static dibs_status resolve_options(postgres_url *url, dibs_error *error) {
    /* libpq's own message would quote the password. */
    PQconninfoOption *const parsed = libpq.PQconninfoParse(url->base, nullptr);
    if (parsed == nullptr) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "%s: the URL has an unknown option, or a %% or & that should be written %%25 "
                    "or %%26",
                    url->label.text);
    }
    libpq.PQconninfoFree(parsed);
    const char *const keywords[] = {"dbname", "sslmode", "password", nullptr};
    const char *const values[] = {url->base, "invalid", "unused", nullptr};
    PGconn *const connection = libpq.PQconnectStartParams(keywords, values, true);
    url->options = libpq.PQconninfo(connection);
    libpq.PQfinish(connection);
    return url->options == nullptr ? FAIL_NO_MEMORY(error) : DIBS_OK;
}

static const char *get_option(const postgres_url *url, const char *keyword) {
    for (const PQconninfoOption *option = url->options; option->keyword != nullptr; option++) {
        if (option->val != nullptr && strcmp(option->keyword, keyword) == 0) {
            return option->val;
        }
    }
    return "";
}

static size_t count_elements(const postgres_url *url, const char *keyword) {
    const char *list = get_option(url, keyword);
    size_t count = *list != '\0';
    for (; *list != '\0'; list++) {
        count += *list == ',';
    }
    return count;
}

static dibs_status count_hosts(postgres_url *url, dibs_error *error) {
    const size_t name_count = count_elements(url, "host");
    const size_t address_count = count_elements(url, "hostaddr");
    const size_t port_count = count_elements(url, "port");
    url->host_count = size_max(size_max(name_count, address_count), 1);
    if ((name_count > 0 && address_count > 0 && name_count != address_count) ||
        (port_count > 1 && port_count != url->host_count) || url->host_count > MAX_HOSTS) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "%s: host, hostaddr and port have %zu, %zu and %zu elements; the lists must be "
                    "of one length, at most %zu",
                    url->label.text, name_count, address_count, port_count, MAX_HOSTS);
    }
    return DIBS_OK;
}

dibs_status url_parse(postgres_url *url, const char *location, dibs_error *error) {
    *url = (postgres_url){.label = location_format_label(location), .checks_durability = true};
    dibs_status status = libpq_load(error);
    if (status == DIBS_OK) {
        status = extract_durability(url, location, error);
    }
    if (status == DIBS_OK) {
        status = resolve_options(url, error);
    }
    if (status == DIBS_OK) {
        status = count_hosts(url, error);
    }
    if (status != DIBS_OK) {
        url_free(url);
    }
    return status;
}

void url_free(postgres_url *url) {
    if (url->options != nullptr) {
        libpq.PQconninfoFree(url->options);
    }
    free(url->base);
}

/* An `index` past the end selects the last element, so a single port applies to every host. */
static void copy_element(const char *list, size_t index, char *out, size_t capacity) {
    for (const char *comma = strchr(list, ','); index > 0 && comma != nullptr; index--) {
        list = comma + 1;
        comma = strchr(list, ',');
    }
    snprintf(out, capacity, "%.*s", (int)strcspn(list, ","), list);
}

server_address url_get_host(const postgres_url *url, size_t index) {
    server_address server;
    copy_element(get_option(url, "host"), index, server.host, sizeof server.host);
    copy_element(get_option(url, "hostaddr"), index, server.address, sizeof server.address);
    copy_element(get_option(url, "port"), index, server.port, sizeof server.port);
    return server;
}

static bool append_option(buffer *out, const char *prefix, const char *value) {
    bool appended = buffer_append_string(out, prefix);
    for (; appended && *value != '\0'; value++) {
        char encoded[sizeof "%ff"];
        snprintf(encoded, sizeof encoded, "%%%02x", (unsigned char)*value);
        appended = buffer_append_string(out, encoded);
    }
    return appended;
}

/* In a URL a later option overrides an earlier one even if it is empty; in an array it does not. */
bool url_format_for_server(const postgres_url *url, const server_address *server, buffer *out) {
    return buffer_append_string(out, url->base) && append_option(out, "host=", server->host) &&
           append_option(out, "&hostaddr=", server->address) &&
           append_option(out, "&port=", server->port) && buffer_append(out, "", 1);
}

/* Matches whole words, because the quotation marks depend on the server's language. */
void url_redact_user(const postgres_url *url, const char *message, char *out, size_t capacity) {
    const char *const user = get_option(url, "user");
    const size_t user_size = strnlen(user, MAX_USER_SIZE);
    size_t size = 0;
    for (const char *next = message; *next != '\0' && *next != '\n' && size + 4 < capacity;) {
        if (user_size > 0 && strncmp(next, user, user_size) == 0 &&
            (next == message || !isalnum((unsigned char)next[-1])) &&
            (user_size == MAX_USER_SIZE || !isalnum((unsigned char)next[user_size]))) {
            memset(out + size, '*', 3);
            size += 3;
            next += user_size;
        } else {
            out[size++] = *next++;
        }
    }
    out[size] = '\0';
}
