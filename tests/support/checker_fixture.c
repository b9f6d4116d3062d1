#include "support/checker_fixture.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "checker/checker.h"

static constexpr size_t SINGLE_CHECK_COUNT = 50;
static constexpr int64_t TIMEOUT_MS = 60000;

numbered_name make_numbered_name(size_t number) {
    numbered_name name;
    snprintf(name.text, sizeof name.text, "member%zu", number);
    return name;
}

scratch_path get_store_path() {
    return scratch("store");
}

scratch_path get_index_path(dibs_index index) {
    char name[64];
    snprintf(name, sizeof name, "store.index-%s", dibs_index_text(index));
    return scratch(name);
}

void reset_store(size_t count) {
    const scratch_path path = get_store_path();
    scratch_clear();
    assert_ok(dibs_init(path.text, &(dibs_settings){.cooldown_ms = DIBS_NO_COOLDOWN}, nullptr));
    write_numbered_names(DIBS_CLAIM, 0, count);
}

dibs_checker *open_named_checker(const char *store_name, dibs_index index) {
    dibs_checker *checker = nullptr;
    assert_ok(
        dibs_open(&checker, scratch(store_name).text, &(dibs_options){.index = index}, nullptr));
    return checker;
}

dibs_checker *open_checker_with_index(dibs_index index) {
    return open_named_checker("store", index);
}

static void *allocate_array(size_t count, size_t size) {
    void *const items = calloc(count + 1, size);
    if (items == nullptr) {
        abort();
    }
    return items;
}

/* One allocation: the names, then their bytes. */
static dibs_name *make_numbered_names(size_t first, size_t count) {
    dibs_name *const names = allocate_array(count, sizeof(dibs_name) + sizeof(numbered_name));
    numbered_name *const texts = (numbered_name *)&names[count];
    for (size_t i = 0; i < count; i++) {
        texts[i] = make_numbered_name(first + i);
        names[i] = string_wrap(texts[i].text);
    }
    return names;
}

void write_numbered_names(dibs_action action, size_t first, size_t count) {
    dibs_name *const names = make_numbered_names(first, count);
    dibs_request *const requests = allocate_array(count, sizeof *requests);
    dibs_answer *const answers = allocate_array(count, sizeof *answers);
    for (size_t i = 0; i < count; i++) {
        requests[i] =
            (dibs_request){.action = action, .name = names[i], .owner = string_wrap("owner")};
    }
    dibs_checker *const writer = open_checker_with_index(DIBS_INDEX_NONE);
    assert_ok(dibs_write_many(writer, requests, count, answers, nullptr));
    for (size_t i = 0; i < count; i++) {
        assert_true(answers[i].changed);
    }
    dibs_close(writer);
    free(answers);
    free(requests);
    free(names);
}

void load_numbered_names(size_t first, size_t count) {
    dibs_name *const names = make_numbered_names(first, count);
    store_record *const records = allocate_array(count, sizeof *records);
    bool *const conflicted = allocate_array(count, sizeof *conflicted);
    for (size_t i = 0; i < count; i++) {
        records[i].key = names[i];
    }
    dibs_checker *const writer = open_checker_with_index(DIBS_INDEX_NONE);
    assert_ok(store_load(checker_get_store(writer), records, count, conflicted, nullptr));
    dibs_close(writer);
    free(conflicted);
    free(records);
    free(names);
}

dibs_answer check_name(dibs_checker *checker, const char *name) {
    dibs_answer answer;
    assert_ok(dibs_check(checker, string_wrap(name), &answer, nullptr));
    return answer;
}

void assert_verdicts(dibs_checker *checker, size_t first, size_t count, dibs_verdict verdict) {
    dibs_name *const names = make_numbered_names(first, count);
    dibs_answer *const answers = allocate_array(count, sizeof *answers);
    assert_ok(dibs_check_many(checker, names, count, answers, nullptr));
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(answers[i].verdict, verdict);
    }
    for (size_t i = 0; i < count; i += divide_up(count, SINGLE_CHECK_COUNT)) {
        assert_int_equal(check_name(checker, names[i].data).verdict, verdict);
    }
    free(answers);
    free(names);
}

dibs_stats get_index_stats(dibs_checker *checker) {
    dibs_stats stats;
    checker_describe_index(checker, &stats);
    return stats;
}

void wait_for_base(dibs_checker *checker, uint64_t key_count) {
    for (int waited_ms = 0; waited_ms < TIMEOUT_MS; waited_ms++) {
        check_name(checker, "anyone");
        const dibs_stats stats = get_index_stats(checker);
        /* A Bloom filter does not count keys that were false positives when added. */
        if (stats.index != DIBS_INDEX_NONE && stats.base.count >= key_count - key_count / 50) {
            return;
        }
        usleep(1000);
    }
    fail_msg("no base of %zu keys was built", (size_t)key_count);
}

int clear_scratch_directory(void **) {
    scratch_clear();
    return 0;
}

void write_list(const char *file, const char *text) {
    write_whole_file(scratch(file).text, text, strlen(text));
}

void write_numbered_list(const char *file, size_t count) {
    constexpr size_t LARGE_PRIME = 1000003;
    FILE *const list = fopen(scratch(file).text, "we");
    assert_non_null(list);
    for (size_t i = 0; i < count; i++) {
        fprintf(list, "user%zu\n", i * LARGE_PRIME % count);
    }
    assert_int_equal(fclose(list), 0);
}

static void print_claimant(FILE *out, const dibs_claimant *claimant) {
    fwrite(claimant->spelling.data, 1, claimant->spelling.size, out);
    fprintf(out, "/%.*s@", (int)claimant->owner.size,
            claimant->owner.size > 0 ? claimant->owner.data : "");
    if (claimant->file == nullptr) {
        fputs("store", out);
    } else {
        fprintf(out, "%s:%" PRIu64, basename(claimant->file), claimant->line);
    }
    fputs(claimant->state == DIBS_STATE_HELD ? "(held)" : "", out);
    fputs(claimant->state == DIBS_STATE_COOLING ? "(cooling)" : "", out);
}

static void print_conflict(const dibs_conflict *conflict, void *out) {
    print_claimant(out, &conflict->kept);
    fputc(' ', out);
    print_claimant(out, &conflict->dropped);
    fputs(conflict->late ? " late\n" : "\n", out);
}

import_outcome import_files(const char *store_name, const char *const *files,
                            dibs_import_options options) {
    scratch_path paths[4];
    const char *texts[COUNT_OF(paths)];
    size_t count = 0;
    for (; files[count] != nullptr; count++) {
        paths[count] = scratch(files[count]);
        texts[count] = paths[count].text;
    }
    import_outcome outcome = {};
    FILE *const conflicts = fmemopen(outcome.conflicts, sizeof outcome.conflicts - 1, "w");
    if (options.context == nullptr) {
        options.on_conflict = print_conflict;
        options.context = conflicts;
    }
    outcome.status = dibs_import(scratch(store_name).text, texts, count, &options, &outcome.report,
                                 &outcome.error);
    fclose(conflicts);
    const dibs_import_report *const counts = &outcome.report;
    if (outcome.status == DIBS_OK) {
        assert_int_equal(counts->names, counts->imported + counts->merged + counts->present +
                                            counts->expired + counts->conflicts + counts->late);
    }
    return outcome;
}

import_outcome import_file(const char *file, dibs_import_options options) {
    return import_files("store", (const char *[]){file, nullptr}, options);
}

import_outcome import_text(const char *text, dibs_import_options options) {
    write_list("list", text);
    return import_file("list", options);
}

void assert_stored_record(const char *name, const char *expected) {
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_NONE);
    dibs_record record;
    assert_ok(dibs_show(checker, string_wrap(name), &record, nullptr));
    dibs_close(checker);
    char text[2 * sizeof(dibs_text)] = "absent";
    if (record.state != DIBS_STATE_ABSENT) {
        snprintf(text, sizeof text, "%s/%s", record.spelling.data, record.owner.data);
    }
    assert_string_equal(text, expected);
}

uint64_t count_claimed(const char *store_name) {
    dibs_checker *const checker = open_named_checker(store_name, DIBS_INDEX_AUTO);
    dibs_stats stats;
    assert_ok(dibs_verify(checker, nullptr));
    assert_ok(dibs_get_stats(checker, &stats, nullptr));
    dibs_close(checker);
    return stats.claimed;
}

size_t count_scratch_files() {
    DIR *const directory = opendir(scratch("").text);
    assert_non_null(directory);
    size_t count = 0;
    for (const struct dirent *file = readdir(directory); file != nullptr;
         file = readdir(directory)) {
        count += strcmp(file->d_name, ".") != 0 && strcmp(file->d_name, "..") != 0;
    }
    closedir(directory);
    return count;
}
