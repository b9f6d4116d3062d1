/* Checks every kernel of this CPU against the files written on another architecture.
 *
 *     exchange write DIRECTORY    saves a set of each layout
 *     exchange check DIRECTORY    builds the same sets, and compares lookup results and bytes */
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sets/samples.h"

constexpr size_t SAMPLE_COUNT = 12000;

static void require_condition(bool condition, const dibs_set_options *options,
                              const char *message) {
    if (!condition) {
        errx(1, "%s, %s kernel: %s", dibs_set_kind_text(options->kind), options->kernel, message);
    }
}

/* The set has the second quarter of the names, and the first too if it cannot remove. */
static dibs_set *build_set(const dibs_set_options *options, const name_list *list) {
    dibs_set *set = nullptr;
    require_condition(dibs_set_create(&set, options) == DIBS_OK &&
                          dibs_set_add_many(set, list->names, list->count / 2, nullptr) == DIBS_OK,
                      options, "cannot build");
    for (size_t i = 0; i < list->count / 4; i++) {
        require_condition(dibs_set_remove(set, list->names[i]) != DIBS_NOT_FOUND, options,
                          "false negative");
    }
    return set;
}

/* Returns a copy of `name` that ends just before a guard page. */
static dibs_name copy_to_page_end(dibs_name name) {
    static char *end;
    if (end == nullptr) {
        const size_t page = (size_t)sysconf(_SC_PAGESIZE);
        end = (char *)mmap(nullptr, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page;
        mprotect(end - page, page, PROT_READ | PROT_WRITE);
    }
    return (dibs_name){name.size == 0 ? end : memcpy(end - name.size, name.data, name.size),
                       name.size};
}

static bool matches_file(const dibs_set *set, const char *path) {
    FILE *const actual = tmpfile();
    FILE *const expected = fopen(path, "re");
    if (actual == nullptr || expected == nullptr ||
        dibs_set_write(set, fileno(actual), nullptr) != DIBS_OK) {
        err(2, "%s", path);
    }
    if (fseek(actual, 0, SEEK_SET) != 0) {
        err(2, "cannot rewind the temporary file");
    }
    bool is_equal = true;
    for (int byte = 0; is_equal && byte != EOF;) {
        byte = getc(actual);
        is_equal = byte == getc(expected);
    }
    fclose(actual);
    fclose(expected);
    return is_equal;
}

static void check_set(const dibs_set *set, const dibs_set_options *options, const name_list *list,
                      const char *path) {
    static bool found[SAMPLE_COUNT];
    dibs_set *loaded = nullptr;
    require_condition(matches_file(set, path), options, "the bytes differ");
    require_condition(dibs_set_load(&loaded, path, nullptr) == DIBS_OK, options, "cannot load");
    dibs_set_contains_many(loaded, list->names, list->count, found);
    size_t false_positives = 0;
    for (size_t i = 0; i < list->count; i++) {
        require_condition(found[i] == dibs_set_contains(set, copy_to_page_end(list->names[i])),
                          options, "the lookup results differ");
        require_condition(found[i] || i < list->count / 4 || i >= list->count / 2, options,
                          "false negative");
        false_positives += found[i] && i >= list->count / 2;
    }
    const bool is_exact = dibs_set_kind_is_exact(options->kind);
    require_condition(false_positives <= (is_exact ? 0 : list->count / 200), options,
                      "too many false positives");
    dibs_set_free(loaded);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        errx(2, "usage: exchange write|check DIRECTORY");
    }
    name_list list = make_edge_case_names(1, SAMPLE_COUNT);
    shuffle_names(&list, 1);
    for (size_t kernel = 0; get_kernel_name(kernel) != nullptr; kernel++) {
        for (size_t layout = 0; layout < LAYOUT_COUNT; layout++) {
            dibs_set_options options = get_layout_options(layout);
            options.kernel = get_kernel_name(kernel);
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/%zu.set", argv[2], layout);
            dibs_set *const set = build_set(&options, &list);
            if (strcmp(argv[1], "write") == 0) {
                require_condition(dibs_set_save(set, path, nullptr) == DIBS_OK, &options,
                                  "cannot save");
            } else {
                check_set(set, &options, &list, path);
            }
            dibs_set_free(set);
        }
        printf("%s: %s kernel, %zu layouts\n", argv[1], get_kernel_name(kernel), LAYOUT_COUNT);
    }
    free_names(&list);
    return 0;
}
