#include "index/hazard.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static constexpr useconds_t READER_POLL_INTERVAL_US = 100;
/* Many timer ticks. No write stays in a core's store buffer for this long. */
static constexpr useconds_t STORE_BUFFER_DRAIN_US = 100000;

thread_local hazard_slot *hazard_thread_slot;

/* Slots are reused by later threads and never freed, so the list needs no lock. */
static hazard_slot *_Atomic all_slots;

static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool has_exit_key;

static void release_slot(void *slot) {
    hazard_thread_slot = nullptr;
    ((hazard_slot *)slot)->is_owned = false;
}

static void create_exit_key() {
    has_exit_key = pthread_key_create(&exit_key, release_slot) == 0;
}

/* Otherwise a thread that exits after dlclose() would call release_slot() in unmapped code. */
[[gnu::destructor]] static void delete_exit_key() {
    if (has_exit_key) {
        pthread_key_delete(exit_key);
    }
}

static hazard_slot *acquire_slot() {
    for (hazard_slot *slot = all_slots; slot != nullptr; slot = slot->next) {
        if (!slot->is_owned && !atomic_exchange(&slot->is_owned, true)) {
            return slot;
        }
    }
    hazard_slot *const slot = aligned_alloc(alignof(hazard_slot), sizeof *slot);
    if (slot != nullptr) {
        *slot = (hazard_slot){.is_owned = true, .next = all_slots};
        while (!atomic_compare_exchange_weak(&all_slots, &slot->next, slot)) {
        }
    }
    return slot;
}

bool hazard_register_thread() {
    if (hazard_thread_slot == nullptr) {
        pthread_once(&exit_key_once, create_exit_key);
        hazard_thread_slot = acquire_slot();
        if (has_exit_key) {
            pthread_setspecific(exit_key, hazard_thread_slot);
        }
    }
    return hazard_thread_slot != nullptr;
}

void hazard_wait_for_readers(const hazard_object *retired) {
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0 ||
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) {
        usleep(STORE_BUFFER_DRAIN_US); /* a sandbox can forbid the system call */
    }
    for (; retired != nullptr; retired = retired->next_retired) {
        for (const hazard_slot *slot = all_slots; slot != nullptr; slot = slot->next) {
            while (slot->object == retired) {
                usleep(READER_POLL_INTERVAL_US);
            }
        }
    }
}

void hazard_destroy_all(hazard_object *retired) {
    while (retired != nullptr) {
        hazard_object *const object = retired;
        retired = object->next_retired;
        object->destroy(object);
    }
}
