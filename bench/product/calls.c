/* Times one kind of library call, made once for each name of a file. Prints the seconds that a call
 * takes, and how many of the calls found something.
 *
 * Usage: bench_calls check|suggest|sqlite DATABASE FILE */
#include <dibs/dibs.h>

#include <err.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/clock.h"

enum {
    SUGGESTIONS = 5
};

static void require(bool done, const char *problem) {
    if (!done) {
        errx(2, "%s", problem);
    }
}

static string_list read_names(const char *path) {
    string_list list = {0};
    FILE *const file = fopen(path, "r");
    require(file != NULL, "cannot open the file of names");
    for (char line[DIBS_NAME_MAX + 2]; fgets(line, sizeof line, file) != NULL;) {
        const dibs_name name = {line, strcspn(line, "\n")};
        require(string_list_add(&list, name, NULL) == DIBS_OK, "out of memory");
    }
    fclose(file);
    return list;
}

/* The first pass warms the caches. Inlined, it makes each call a direct one. */
static ALWAYS_INLINE void time_calls(bool (*call)(void *, dibs_name), void *context,
                                     string_list *list) {
    const dibs_name *const names = string_list_get_items(list);
    const size_t count = string_list_count(list);
    int64_t start = 0;
    size_t found = 0;
    for (int pass = 0; pass < 2; pass++) {
        start = clock_get_ns();
        found = 0;
        for (size_t i = 0; i < count; i++) {
            found += call(context, names[i]);
        }
    }
    printf("%g %zu\n", (double)(clock_get_ns() - start) / NS_PER_SECOND / (double)count, found);
}

static bool check(void *checker, dibs_name name) {
    dibs_answer answer;
    dibs_error error;
    require(dibs_check(checker, name, &answer, &error) == DIBS_OK, error.message);
    return answer.verdict == DIBS_TAKEN;
}

static bool suggest(void *checker, dibs_name wish) {
    dibs_text suggestions[SUGGESTIONS];
    size_t found = 0;
    dibs_error error;
    require(dibs_suggest(checker, wish, suggestions, SUGGESTIONS, &found, &error) == DIBS_OK,
            error.message);
    return found == SUGGESTIONS;
}

static bool query(void *statement, dibs_name name) {
    sqlite3_bind_text(statement, 1, name.data, (int)name.size, SQLITE_STATIC);
    const bool found = sqlite3_step(statement) == SQLITE_ROW;
    require(sqlite3_reset(statement) == SQLITE_OK, "a query failed");
    return found;
}

static void time_sqlite(const char *path, string_list *list) {
    static const char settings[] = "PRAGMA mmap_size = 17179869184; PRAGMA cache_size = -2000000";
    static const char lookup[] = "SELECT 1 FROM users WHERE name = ?";
    sqlite3 *database = NULL;
    sqlite3_stmt *statement = NULL;
    require(sqlite3_open_v2(path, &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) ==
                    SQLITE_OK &&
                sqlite3_exec(database, settings, NULL, NULL, NULL) == SQLITE_OK &&
                sqlite3_prepare_v2(database, lookup, -1, &statement, NULL) == SQLITE_OK,
            "cannot prepare the query");
    time_calls(query, statement, list);
    sqlite3_finalize(statement);
    sqlite3_close(database);
}

static void time_dibs(bool suggesting, const char *location, string_list *list) {
    dibs_checker *checker = NULL;
    dibs_error error;
    require(dibs_open(&checker, location, NULL, &error) == DIBS_OK, error.message);
    if (suggesting) {
        time_calls(suggest, checker, list);
    } else {
        time_calls(check, checker, list);
    }
    dibs_close(checker);
}

int main(int argc, char **argv) {
    require(argc == 4, "usage: bench_calls check|suggest|sqlite DATABASE FILE");
    string_list list = read_names(argv[3]);
    if (strcmp(argv[1], "sqlite") == 0) {
        time_sqlite(argv[2], &list);
    } else {
        time_dibs(strcmp(argv[1], "suggest") == 0, argv[2], &list);
    }
    string_list_free(&list);
    return 0;
}
