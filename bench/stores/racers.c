/* Times a contender on every name of a file. Prints the elapsed seconds for each name, and how many
 * calls said yes.
 *
 * Usage: race_CONTENDER check|claim LOCATION FILE THREADS [OPTION...] */
#include "racers.h"

#include <dibs/rule.h>

#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/clock.h"

enum {
    MOST_THREADS = 1024
};

static bool (*call)(void *racer, const char *name);
static buffer names; /* of char * */
static atomic_size_t next_name, successes;

static size_t name_count(void) {
    return names.size / sizeof(char *);
}

static void read_names(const char *path) {
    FILE *const file = fopen(path, "r");
    for (char line[DIBS_NAME_MAX + 2]; file != NULL && fgets(line, sizeof line, file) != NULL;) {
        char *const name = strndup(line, strcspn(line, "\n"));
        if (name == NULL || !buffer_append(&names, &name, sizeof name)) {
            errx(2, "out of memory");
        }
    }
    if (file == NULL || fclose(file) != 0 || name_count() == 0) {
        errx(2, "%s has no names", path);
    }
}

static void *race(void *racer) {
    size_t own = 0;
    for (size_t i; (i = next_name++) < name_count();) {
        own += call(racer, ((char **)names.data)[i]);
    }
    successes += own;
    return NULL;
}

int main(int argc, char **argv) {
    const size_t thread_count = argc < 5 ? 0 : strtoul(argv[4], NULL, 10);
    if (thread_count == 0 || thread_count > MOST_THREADS) {
        errx(2, "usage: %s check|claim LOCATION FILE THREADS [OPTION...]", argv[0]);
    }
    call = strcmp(argv[1], "claim") == 0 ? racer_claim : racer_check;
    read_names(argv[3]);
    void *racers[MOST_THREADS];
    for (size_t i = 0; i < thread_count; i++) {
        racers[i] = racer_open(argv[2], argv + 5);
    }
    pthread_t threads[MOST_THREADS];
    const int64_t start_ns = clock_get_ns();
    for (size_t i = 0; i < thread_count; i++) {
        if (pthread_create(&threads[i], NULL, race, racers[i]) != 0) {
            errx(2, "cannot start a thread");
        }
    }
    for (size_t i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
    }
    const double seconds = (double)(clock_get_ns() - start_ns) / NS_PER_SECOND;
    printf("%g %zu\n", seconds / (double)name_count(), (size_t)successes);
    return 0;
}
