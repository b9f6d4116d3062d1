/* Origins, and which of them may read responses (cross-origin resource sharing). */
#include <ctype.h>

#include "base/error.h"
#include "http/internal.h"

static bool is_host_character(char character) {
    return isalnum((unsigned char)character) ||
           string_contains_byte(string_wrap(".-_~%!$&'()*+,;="), character);
}

bool authority_parse(string_view text, size_t default_port, uri_authority *out) {
    const bool is_bracketed = string_starts_with(text, "[");
    size_t size = is_bracketed ? 1 : 0;
    while (size < text.size &&
           (is_host_character(text.data[size]) || (is_bracketed && text.data[size] == ':'))) {
        size++;
    }
    string_view rest = string_skip(text, size);
    if (is_bracketed && !string_consume_prefix(&rest, "]")) {
        return false;
    }
    *out = (uri_authority){.host = {text.data, text.size - rest.size}, .port = default_port};
    return rest.size == 0 ||
           (string_consume_prefix(&rest, ":") &&
            (rest.size == 0 || string_parse_number(rest, UINT16_MAX, &out->port)));
}

/* A host with a wildcard is rejected, since it would match no browser's Origin header. */
static bool parse_origin(string_view text, web_origin *origin) {
    const string_view scheme = string_split_next(&text, ':');
    origin->is_https = string_is_keyword(scheme, "https");
    return (origin->is_https || string_is_keyword(scheme, "http")) && text.data != nullptr &&
           string_consume_prefix(&text, "//") &&
           authority_parse(text, origin->is_https ? 443 : 80, &origin->authority) &&
           origin->authority.host.size > 0 && !string_contains_byte(text, '*');
}

static bool is_same_origin(const web_origin *a, const web_origin *b) {
    return a->is_https == b->is_https && a->authority.port == b->authority.port &&
           string_equals_ignoring_case(a->authority.host, b->authority.host);
}

dibs_status cors_parse_policy(cors_policy *policy, const char *allowed_origins, dibs_error *error) {
    string_view list = allowed_origins == nullptr ? (string_view){} : string_wrap(allowed_origins);
    while (list.data != nullptr) {
        if (policy->origin_count == COUNT_OF(policy->origins)) {
            return FAIL(error, DIBS_BAD_ARGUMENT, "--allow-origin: more than %zu",
                        policy->origin_count);
        }
        const string_view item = string_split_next(&list, ',');
        if (string_is_keyword(item, "*")) {
            policy->allows_any_origin = true;
        } else if (!parse_origin(item, &policy->origins[policy->origin_count++])) {
            return FAIL(error, DIBS_BAD_ARGUMENT,
                        "--allow-origin: '%.*s' is not an origin like https://example.com, with "
                        "an ASCII host and nothing after the host or port",
                        STRING_EXCERPT(item));
        }
    }
    return DIBS_OK;
}

const char *cors_match_origin(const cors_policy *policy, const char *origin) {
    if (policy->allows_any_origin) {
        return "*";
    }
    web_origin parsed;
    if (!parse_origin(string_wrap(origin), &parsed)) {
        return nullptr;
    }
    for (size_t i = 0; i < policy->origin_count; i++) {
        if (is_same_origin(&policy->origins[i], &parsed)) {
            return origin;
        }
    }
    return nullptr;
}
