/* HTTP/1.1 as a protocol of the server. */
#ifndef HTTP_HTTP_H
#define HTTP_HTTP_H

#include "server/event_loop.h"

/* `allowed_origins` is a comma-separated list, or nullptr, and is borrowed. Returns
 * DIBS_BAD_ARGUMENT if it is malformed, and DIBS_UNSUPPORTED if libmicrohttpd cannot be loaded. */
[[nodiscard]] dibs_status http_create_protocol(server_protocol **out, const char *allowed_origins,
                                               dibs_error *error);

/* Accepts nullptr. Free the server first. */
void http_free_protocol(server_protocol *protocol);

#endif
