/* libpq, which is loaded on first use, and its connection URLs: the hosts that libpq would try, and
 * dibs_durability, the one option that dibs adds. */
#ifndef STORES_POSTGRES_LIBPQ_H
#define STORES_POSTGRES_LIBPQ_H

#include <libpq-fe.h>

#include "base/buffer.h"
#include "base/library.h"
#include "stores/store.h"

/* clang-format off */
#define LIBPQ_FUNCTIONS(X)                                                                         \
    X(PQconninfoParse) X(PQconninfo) X(PQconninfoFree) X(PQconnectStartParams) X(PQconnectPoll)    \
    X(PQfinish) X(PQstatus) X(PQtransactionStatus) X(PQerrorMessage) X(PQsocket)                   \
    X(PQsetnonblocking) X(PQsetNoticeReceiver) X(PQsendQuery) X(PQsendQueryParams) X(PQflush)      \
    X(PQconsumeInput) X(PQisBusy) X(PQgetResult) X(PQenterPipelineMode) X(PQexitPipelineMode)      \
    X(PQpipelineSync) X(PQpipelineStatus) X(PQputCopyData) X(PQputCopyEnd) X(PQresultStatus)       \
    X(PQresultErrorField) X(PQntuples) X(PQgetvalue) X(PQgetlength) X(PQclear) X(PQgetCancel)      \
    X(PQcancel) X(PQfreeCancel) X(PQbackendPID)
/* clang-format on */

DECLARE_LIBRARY(libpq, LIBPQ_FUNCTIONS);

/* Returns true if `result`, from PQgetResult(), completes the response to everything that was sent.
 */
static inline bool is_last_result(const PGconn *connection, const PGresult *result) {
    if (result == nullptr) {
        return libpq.PQpipelineStatus(connection) == PQ_PIPELINE_OFF ||
               libpq.PQstatus(connection) != CONNECTION_OK;
    }
    const ExecStatusType kind = libpq.PQresultStatus(result);
    return kind == PGRES_PIPELINE_SYNC || kind == PGRES_COPY_IN;
}

constexpr size_t MAX_HOSTS = 32;

/* One element of each of libpq's lists. An empty field is libpq's default. */
typedef struct {
    char host[256];
    char address[64];
    char port[16];
} server_address;

typedef struct {
    char *base; /* without dibs_durability, and ending in '?' or '&' */
    location_label label;
    PQconninfoOption *options; /* with the environment and the service file applied */
    size_t host_count;
    bool checks_durability; /* false with dibs_durability=unchecked */
} postgres_url;

/* Loads libpq. After a failure there is nothing to free. */
[[nodiscard]] dibs_status url_parse(postgres_url *url, const char *location, dibs_error *error);
void url_free(postgres_url *url);

server_address url_get_host(const postgres_url *url, size_t index);

/* Appends a URL for `server` alone, with its NUL. Returns false if memory runs out. */
[[nodiscard]] bool url_format_for_server(const postgres_url *url, const server_address *server,
                                         buffer *out);

/* Copies the first line of `message` to `out`, with "***" instead of the user's name. */
void url_redact_user(const postgres_url *url, const char *message, char *out, size_t capacity);

#endif
