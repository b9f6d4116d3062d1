#include "benchmark/corpus.h"

#include <dibs/sets.h>

#include <inttypes.h>

#include "base/error.h"
#include "base/random.h"
#include "formats/reader.h"
#include "names/rule.h"

constexpr size_t FILE_ABSENT_COUNT = 1 << 21;
constexpr size_t SIZE_SAMPLE_COUNT = 4096;

typedef struct {
    size_t offset, size;
} name_span;

typedef struct {
    corpus *names;
    name_rule *rule;
    dibs_set *keys;
    uint64_t random_state;
} corpus_builder;

typedef enum : uint8_t {
    NAME_ADDED,
    NAME_DUPLICATE,
    NAME_WITHOUT_KEY
} add_outcome;

static name_span *get_spans(const corpus *names) {
    return (name_span *)names->spans.data;
}

corpus corpus_make_generated(generator_style style, uint64_t seed) {
    return (corpus){.count = GENERATOR_MAX_COUNT,
                    .absent_count = GENERATOR_MAX_COUNT,
                    .source = generator_make(style, seed)};
}

void corpus_free(corpus *names) {
    buffer_free(&names->text);
    buffer_free(&names->spans);
}

dibs_name corpus_get_name(const corpus *names, uint64_t index, char *text) {
    if (names->spans.size == 0) {
        return generator_make_name(&names->source, index, text);
    }
    const size_t span_index =
        index < GENERATOR_ABSENT ? index : index - GENERATOR_ABSENT + names->count;
    const name_span span = get_spans(names)[span_index];
    return (dibs_name){memcpy(text, names->text.data + span.offset, span.size), span.size};
}

double corpus_get_mean_size(const corpus *names, uint64_t count) {
    uint64_t random_state = 0;
    size_t total_size = 0;
    for (size_t i = 0; i < SIZE_SAMPLE_COUNT; i++) {
        char text[DIBS_NAME_MAX];
        total_size += corpus_get_name(names, random_next_below(&random_state, count), text).size;
    }
    return (double)total_size / SIZE_SAMPLE_COUNT;
}

/* Appends `name` if its key is new. Returns false if out of memory. */
static bool add_name(corpus_builder *builder, dibs_name name, add_outcome *outcome) {
    char key_buffer[NAME_BUFFER_SIZE];
    string_view key = {key_buffer, 0};
    if (rule_make_key(builder->rule, name, key_buffer, &key.size) != DIBS_OK) {
        return false;
    }
    if (key.size == 0 || dibs_set_contains(builder->keys, key)) {
        *outcome = key.size == 0 ? NAME_WITHOUT_KEY : NAME_DUPLICATE;
        return true;
    }
    *outcome = NAME_ADDED;
    const name_span span = {builder->names->text.size, name.size};
    return dibs_set_add(builder->keys, key) == DIBS_OK &&
           buffer_append(&builder->names->text, name.data, name.size) &&
           buffer_append(&builder->names->spans, &span, sizeof span);
}

static dibs_status add_block(corpus_builder *builder, const list_block *block, const char *label,
                             dibs_error *error) {
    for (size_t i = 0; i < block->count; i++) {
        const parse_error line_error = block_get_error(block, i);
        add_outcome outcome = NAME_WITHOUT_KEY;
        if (line_error == PARSE_OK && !add_name(builder, block->names[i], &outcome)) {
            return FAIL_NO_MEMORY(error);
        }
        if (outcome == NAME_WITHOUT_KEY) {
            return FAIL(error, DIBS_BAD_INPUT, "%s:%" PRIu64 ": %s", label,
                        block_get_line(block, i),
                        line_error == PARSE_OK ? "malformed UTF-8, or nothing that can be a name"
                                               : parse_error_get_text(line_error));
        }
        builder->names->count += outcome == NAME_ADDED;
        builder->names->duplicate_count += outcome == NAME_DUPLICATE;
    }
    return DIBS_OK;
}

static dibs_status add_file(corpus_builder *builder, const char *path,
                            const dibs_list_options *options, dibs_error *error) {
    list_reader *reader = nullptr;
    list_block block = {};
    dibs_status status = list_open(&reader, path, options, error);
    for (bool has_more = true; has_more && status == DIBS_OK;) {
        status = list_read_block(reader, &block, &has_more, error);
        if (has_more && status == DIBS_OK) {
            status = add_block(builder, &block, list_get_label(reader), error);
        }
    }
    if (status == DIBS_OK && builder->names->count == 0) {
        status = FAIL(error, DIBS_BAD_INPUT, "%s holds no names", list_get_label(reader));
    }
    block_free(&block);
    list_close(reader);
    return status;
}

/* Sorted input would favour the sorted set, and its prefixes would be biased samples. */
static void shuffle_names(corpus_builder *builder) {
    name_span *const spans = get_spans(builder->names);
    for (size_t i = builder->names->count - 1; i > 0; i--) {
        const size_t j = random_next_below(&builder->random_state, i + 1);
        const name_span swapped = spans[i];
        spans[i] = spans[j];
        spans[j] = swapped;
    }
}

/* Replaces the last `length` characters with random ones. Only a shorter name grows. */
static dibs_name replace_suffix(char *text, size_t size, size_t length, uint64_t *random_state) {
    static const char ALPHABET[] = "abcdefghijklmnopqrstuvwxyz0123456789";
    for (size_t removed_count = 0; removed_count < length && size > 0;) {
        removed_count += (text[--size] & 0xC0) != 0x80;
    }
    for (size_t i = 0; i < length; i++) {
        text[size++] = ALPHABET[random_next_below(random_state, sizeof ALPHABET - 1)];
    }
    return (dibs_name){text, size};
}

static bool add_absent_names(corpus_builder *builder) {
    corpus *const names = builder->names;
    for (; names->absent_count < FILE_ABSENT_COUNT; names->absent_count++) {
        add_outcome outcome = NAME_DUPLICATE;
        for (size_t length = 1; outcome != NAME_ADDED; length++) {
            char text[DIBS_NAME_MAX];
            const size_t size =
                corpus_get_name(names, names->absent_count % names->count, text).size;
            if (!add_name(builder, replace_suffix(text, size, length, &builder->random_state),
                          &outcome)) {
                return false;
            }
        }
    }
    return true;
}

dibs_status corpus_read(corpus *out, const char *path, const dibs_list_options *options,
                        uint64_t seed, dibs_error *error) {
    *out = (corpus){};
    corpus_builder builder = {.names = out, .random_state = seed};
    dibs_settings settings = {};
    dibs_status status = rule_complete_settings(&settings, error);
    if (status == DIBS_OK) {
        status = rule_create(&builder.rule, &settings, error);
    }
    if (status == DIBS_OK && dibs_set_create(&builder.keys, nullptr) != DIBS_OK) {
        status = FAIL_NO_MEMORY(error);
    }
    if (status == DIBS_OK) {
        status = add_file(&builder, path, options, error);
    }
    if (status == DIBS_OK) {
        shuffle_names(&builder);
        status = add_absent_names(&builder) ? DIBS_OK : FAIL_NO_MEMORY(error);
    }
    dibs_set_free(builder.keys);
    rule_free(builder.rule);
    if (status != DIBS_OK) {
        corpus_free(out);
    }
    return status;
}
