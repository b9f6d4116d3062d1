/* Parsing a store's location, so that no message quotes a password. */
#include "stores/store.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"

static constexpr char SEPARATOR[] = "://";

size_t location_get_scheme_size(const char *location) {
    const size_t size =
        strspn(location, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-");
    return strncmp(location + size, SEPARATOR, strlen(SEPARATOR)) == 0 ? size : 0;
}

static const char *skip_credentials(const char *url) {
    const char *const authority = url + location_get_scheme_size(url) + strlen(SEPARATOR);
    const char *const end = authority + strcspn(authority, "@/?");
    return *end == '@' ? end + 1 : authority;
}

dibs_status location_validate(const char *location, dibs_error *error) {
    const bool is_url = location_get_scheme_size(location) > 0;
    const char *const address = is_url ? skip_credentials(location) : location;
    const char *const password = strcasestr(address, "password=");
    if ((password != nullptr && (!is_url || password < strchrnul(address, '?'))) ||
        (!is_url && strstr(address, SEPARATOR) != nullptr)) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "the store's location is neither a path nor a URL of the form "
                    "KIND://USER:PASSWORD@HOST/DATABASE?OPTIONS, with nothing around it");
    }
    if (is_url && strchr(address, '@') != nullptr) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "the store's URL is ambiguous: in a user, a password or an option, write @ as "
                    "%%40, / as %%2F and ? as %%3F");
    }
    return DIBS_OK;
}

location_label location_format_label(const char *url) {
    const char *const address = skip_credentials(url);
    location_label label;
    snprintf(label.text, sizeof label.text, "%.*s%s%.*s", (int)location_get_scheme_size(url), url,
             SEPARATOR, (int)strcspn(address, "?"), address);
    return label;
}
