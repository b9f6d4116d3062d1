/* A rate limit for each client, in a table of fixed size. Thread-safe. */
#ifndef SERVER_RATE_LIMITER_H
#define SERVER_RATE_LIMITER_H

#include "server/address.h"

typedef struct rate_limiter rate_limiter;

/* Both parameters are from 1 to 10^8. Returns nullptr if memory runs out. */
[[nodiscard]] rate_limiter *rate_limiter_create(uint64_t requests_per_minute, uint64_t burst_size);

/* Accepts nullptr. */
void rate_limiter_free(rate_limiter *limiter);

/* Counts a request and returns 0, or returns the nanoseconds until one will be admitted. */
int64_t rate_limiter_admit(rate_limiter *limiter, ip_address address, int64_t now_ns);

#endif
