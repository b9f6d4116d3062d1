#include "workload.h"

#include <err.h>
#include <stdlib.h>

#include "base/random.h"

static query_list make_queries(const workload *work, query_mix mix, size_t *text_size) {
    const query_list list = {
        calloc(QUERY_COUNT, sizeof(dibs_name)),
        calloc(QUERY_COUNT, sizeof(bool)),
        calloc(QUERY_COUNT, DIBS_NAME_MAX),
    };
    if (list.names == nullptr || list.present == nullptr || list.text == nullptr) {
        err(2, "queries");
    }
    uint64_t random = mix;
    *text_size = 0;
    for (size_t i = 0; i < QUERY_COUNT; i++) {
        list.present[i] = mix == PRESENT || (mix == MIXED && random_next_below(&random, 2) == 0);
        const uint64_t range = list.present[i] ? work->count : work->source.absent_count;
        const uint64_t index =
            random_next_below(&random, range) + (list.present[i] ? 0 : GENERATOR_ABSENT);
        list.names[i] = corpus_get_name(&work->source, index, list.text + *text_size);
        *text_size += list.names[i].size;
    }
    return list;
}

static workload make_workload(const char *label, corpus source) {
    workload work = {.label = label, .source = source, .count = source.count};
    for (query_mix mix = 0; mix < MIX_COUNT; mix++) {
        size_t text_size = 0;
        work.queries[mix] = make_queries(&work, mix, &text_size);
        if (mix == PRESENT) {
            work.mean_size = (double)text_size / QUERY_COUNT;
        }
    }
    return work;
}

workload workload_generate(generator_style style, uint64_t count) {
    corpus source = corpus_make_generated(style, 1);
    source.count = count;
    /* A few repeated absent names would not measure a small filter's error rate. */
    source.absent_count = count > QUERY_COUNT ? count : QUERY_COUNT;
    return make_workload(generator_get_style_name(style), source);
}

workload workload_read(const char *path) {
    corpus source;
    dibs_error error;
    if (corpus_read(&source, path, &(dibs_list_options){}, 1, &error) != DIBS_OK) {
        errx(2, "%s", error.message);
    }
    return make_workload(path, source);
}

void workload_free(workload *work) {
    corpus_free(&work->source);
    for (query_mix mix = 0; mix < MIX_COUNT; mix++) {
        free(work->queries[mix].names);
        free(work->queries[mix].present);
        free(work->queries[mix].text);
    }
}
