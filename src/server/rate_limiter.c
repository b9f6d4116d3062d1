/* The generic cell rate algorithm, over a set-associative table.
 *
 *     hash(client) --> bucket: | hash, arrival_ns | hash, arrival_ns | ... 8 slots
 *
 * 1. `arrival_ns`, the theoretical arrival time, advances by `interval_ns` with each admitted
 *    request. A request is admitted if that time is at most `tolerance_ns` in the future.
 * 2. A new client evicts the slot with the earliest `arrival_ns`, so a flood of new addresses does
 *    not reset the limit of a client that is being throttled. */
#include "server/rate_limiter.h"

#include <pthread.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/random.h"

static constexpr size_t BUCKET_COUNT = 1 << 15;
static constexpr size_t SLOTS_PER_BUCKET = 8;

typedef struct {
    uint64_t hash;
    int64_t arrival_ns;
} client_slot;

struct rate_limiter {
    uint64_t seed;
    int64_t interval_ns;
    int64_t tolerance_ns;
    pthread_mutex_t lock;
    client_slot buckets[BUCKET_COUNT][SLOTS_PER_BUCKET];
};

rate_limiter *rate_limiter_create(uint64_t requests_per_minute, uint64_t burst_size) {
    rate_limiter *const limiter = calloc(1, sizeof *limiter);
    if (limiter != nullptr) {
        limiter->seed = random_generate_secret();
        limiter->interval_ns = (int64_t)60 * NS_PER_SECOND / (int64_t)requests_per_minute;
        limiter->tolerance_ns = limiter->interval_ns * (int64_t)(burst_size - 1);
        pthread_mutex_init(&limiter->lock, nullptr);
    }
    return limiter;
}

void rate_limiter_free(rate_limiter *limiter) {
    if (limiter != nullptr) {
        pthread_mutex_destroy(&limiter->lock);
        free(limiter);
    }
}

static client_slot *find_or_insert_client(rate_limiter *limiter, uint64_t hash) {
    client_slot *const bucket = limiter->buckets[random_scale(hash, BUCKET_COUNT)];
    client_slot *victim = bucket;
    for (client_slot *slot = bucket; slot < bucket + SLOTS_PER_BUCKET; slot++) {
        if (slot->hash == hash) {
            return slot;
        }
        if (slot->arrival_ns < victim->arrival_ns) {
            victim = slot;
        }
    }
    *victim = (client_slot){.hash = hash};
    return victim;
}

int64_t rate_limiter_admit(rate_limiter *limiter, ip_address address, int64_t now_ns) {
    address = address_get_client_prefix(address);
    const uint64_t hash = XXH3_64bits_withSeed(&address, sizeof address, limiter->seed);
    pthread_mutex_lock(&limiter->lock);
    client_slot *const slot = find_or_insert_client(limiter, hash);
    const int64_t backlog_ns = slot->arrival_ns > now_ns ? slot->arrival_ns - now_ns : 0;
    const bool is_admitted = backlog_ns <= limiter->tolerance_ns;
    if (is_admitted) {
        slot->arrival_ns = now_ns + backlog_ns + limiter->interval_ns;
    }
    pthread_mutex_unlock(&limiter->lock);
    return is_admitted ? 0 : backlog_ns - limiter->tolerance_ns;
}
