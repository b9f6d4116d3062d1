/* Hazard pointers (Michael, 2004) whose readers need no fence: the thread that frees, which is
 * rare, runs one on every core through membarrier(2). A thread protects one object at a time. */
#ifndef INDEX_HAZARD_H
#define INDEX_HAZARD_H

#include <stdatomic.h>

#include "base/compiler.h"

/* The first member of an object whose destruction can be deferred. */
typedef struct hazard_object {
    struct hazard_object *next_retired;
    void (*destroy)(struct hazard_object *self);
} hazard_object;

typedef struct hazard_slot {
    alignas(CACHE_LINE) const hazard_object *_Atomic object;
    atomic_bool is_owned;
    struct hazard_slot *next;
} hazard_slot;

/* nullptr until hazard_register_thread(). The TLS model saves a shared library a call per use. */
extern thread_local hazard_slot *hazard_thread_slot __attribute__((tls_model("initial-exec")));

/* Assigns the thread a slot until it exits, if it has none. Returns false if memory runs out. */
[[nodiscard]] bool hazard_register_thread();

/* `object` is safe to read only if the caller then finds that it is still published. */
static ALWAYS_INLINE void hazard_protect(const hazard_object *object) {
    atomic_store_explicit(&hazard_thread_slot->object, object, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

static ALWAYS_INLINE void hazard_release() {
    atomic_store_explicit(&hazard_thread_slot->object, nullptr, memory_order_release);
}

/* Blocks until no thread protects any object of the list `retired`, which are all unpublished. */
void hazard_wait_for_readers(const hazard_object *retired);

/* Destroys each object of the list `retired`, without waiting. */
void hazard_destroy_all(hazard_object *retired);

#endif
