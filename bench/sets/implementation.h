/* An implementation under comparison: a dibs set, or a peer from another library. */
#ifndef BENCH_SETS_IMPLEMENTATION_H
#define BENCH_SETS_IMPLEMENTATION_H

#include <dibs/sets.h>

typedef void (*add_loop)(void *set, const dibs_name *names, size_t count);

/* Returns the number of names found. */
typedef size_t (*lookup_loop)(const void *set, const dibs_name *names, size_t count);

/* The call modes. An implementation leaves the function of an unsupported mode nullptr. */
enum : uint8_t {
    SINGLE,
    BATCH,
    MODE_COUNT
};

typedef struct implementation implementation;

struct implementation {
    const char *name;
    dibs_set_kind kind;
    const char *kernel; /* NULL for a peer */
    uint64_t max_names;
    void *(*create)(const implementation *self, size_t capacity);
    add_loop add[MODE_COUNT];
    void (*finish)(void *set); /* after the last addition, or NULL */
    lookup_loop look_up[MODE_COUNT];
    void (*destroy)(void *set);
};

extern const implementation PEERS[];
extern const size_t PEER_COUNT;

implementation make_dibs_implementation(dibs_set_kind kind, const char *kernel);

#endif
