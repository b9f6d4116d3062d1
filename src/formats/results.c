/* A line is a prefix for its verdict, the name, and a suffix for its reason. In bulk, each of the
 * three is copied at a fixed size and the next overwrites the excess, so no branch depends on a
 * verdict or a length. */
#include "formats/results.h"

#include <pthread.h>
#include <stdio.h>

#include "formats/escape.h"
#include "formats/scan.h"

static constexpr size_t FORMAT_COUNT = RESULTS_JSON + 1;
static constexpr size_t MAX_ENUM_VALUES = 16; /* verdicts, or reasons */
static constexpr size_t MAX_AFFIX_SIZE = 32;
static constexpr size_t NAME_STRIDE = 2 * SCAN_WIDTH;
static constexpr size_t MAX_LINE_SIZE =
    MAX_AFFIX_SIZE + DIBS_NAME_MAX + NAME_STRIDE + MAX_AFFIX_SIZE;

typedef struct {
    char text[MAX_AFFIX_SIZE];
    size_t size;
} affix;

typedef struct {
    affix prefixes[MAX_ENUM_VALUES];
    affix suffixes[MAX_ENUM_VALUES];
} affix_table;

/* The JSON affixes include the quotes around the name. */
static affix_table affixes[FORMAT_COUNT];

static void init_affix(affix *out, const char *before, const char *word, const char *after) {
    out->size = (size_t)snprintf(out->text, sizeof out->text, "%s%s%s", before, word, after);
}

static void init_affixes(void) {
    affix_table *const text = &affixes[RESULTS_TEXT];
    affix_table *const json = &affixes[RESULTS_JSON];
    const char *word = nullptr;
    for (dibs_verdict verdict = 0; (word = dibs_verdict_text(verdict)) != nullptr; verdict++) {
        init_affix(&text->prefixes[verdict], "", word, "\t");
        init_affix(&json->prefixes[verdict], "{\"status\":\"", word, "\",\"name\":\"");
    }
    init_affix(&text->suffixes[DIBS_NO_REASON], "", "", "\n");
    init_affix(&json->suffixes[DIBS_NO_REASON], "\"", "", "}\n");
    for (dibs_reason reason = DIBS_NO_REASON + 1; (word = dibs_reason_text(reason)) != nullptr;
         reason++) {
        init_affix(&text->suffixes[reason], "\t", word, "\n");
        init_affix(&json->suffixes[reason], "\",\"reason\":\"", word, "\"}\n");
    }
}

static const affix_table *get_affixes(results_format format) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_affixes);
    return &affixes[format];
}

bool results_write(buffer *out, results_format format, dibs_name name, dibs_answer answer) {
    const affix_table *const table = get_affixes(format);
    const affix *const prefix = &table->prefixes[answer.verdict];
    const affix *const suffix = &table->suffixes[answer.reason];
    const size_t quote_size = format == RESULTS_JSON; /* escape_json() writes its own */
    return buffer_append(out, prefix->text, prefix->size - quote_size) &&
           (format == RESULTS_JSON ? escape_json(out, name) : escape_text(out, name)) &&
           buffer_append(out, suffix->text + quote_size, suffix->size - quote_size);
}

/* Returns a mask of the bytes that may need an escape. Every non-ASCII control starts with C2, E2
 * or D8 9C, but all non-ASCII bytes are included if `malformed_mask` is all ones. */
static ALWAYS_INLINE uint64_t find_escape_candidates(const char *bytes, results_format format,
                                                     uint64_t malformed_mask) {
    const scan_lanes lanes = scan_load(bytes);
    scan_lanes candidates =
        ((lanes & (signed char)0xE0) == 0) | (lanes == 0x7F) | (lanes == '\\') |
        ((lanes | 0x20) == (signed char)0xE2) |
        ((lanes == (signed char)0xD8) & (scan_load(bytes + 1) == (signed char)0x9C));
    if (format == RESULTS_JSON) {
        candidates |= lanes == '"';
    }
    return scan_get_mask(candidates) | (scan_get_mask(lanes) & malformed_mask);
}

/* Copies the name, and returns true if it needs no escaping. */
static ALWAYS_INLINE bool copy_name(char *out, results_format format, dibs_name name,
                                    dibs_verdict verdict) {
    /* Any other verdict implies a key, and so a well-formed name. */
    const uint64_t malformed_mask = -(uint64_t)(verdict == DIBS_INVALID);
    uint64_t candidates = 0;
    size_t offset = 0;
    do {
        const char *const bytes = name.data + offset;
        memcpy(out + offset, bytes, NAME_STRIDE);
        candidates |=
            (find_escape_candidates(bytes, format, malformed_mask) |
             find_escape_candidates(bytes + SCAN_WIDTH, format, malformed_mask) << SCAN_WIDTH) &
            scan_mask_first(name.size - offset);
        offset += NAME_STRIDE;
    } while (UNLIKELY(offset < name.size));
    return candidates == 0;
}

/* Writes lines until the buffer is nearly full or a name needs the slow path. Returns how many. */
static ALWAYS_INLINE size_t write_unescaped_lines(buffer *out, results_format format,
                                                  const dibs_name *names,
                                                  const dibs_answer *answers, size_t count) {
    const affix_table *const table = get_affixes(format);
    const char *const last_start = out->data + out->capacity - MAX_LINE_SIZE;
    char *line = out->data + out->size;
    size_t index = 0;
    for (; index < count && line <= last_start && names[index].size <= DIBS_NAME_MAX; index++) {
        const dibs_name name = names[index];
        const affix *const prefix = &table->prefixes[answers[index].verdict];
        const affix *const suffix = &table->suffixes[answers[index].reason];
        char *const name_start = line + prefix->size;
        memcpy(line, prefix->text, format == RESULTS_JSON ? MAX_AFFIX_SIZE : MAX_AFFIX_SIZE / 2);
        if (UNLIKELY(!copy_name(name_start, format, name, answers[index].verdict))) {
            break;
        }
        memcpy(name_start + name.size, suffix->text,
               format == RESULTS_JSON ? MAX_AFFIX_SIZE : MAX_AFFIX_SIZE / 2);
        line = name_start + name.size + suffix->size;
    }
    out->size = (size_t)(line - out->data);
    return index;
}

bool results_write_many(buffer *out, results_format format, const dibs_name *names,
                        const dibs_answer *answers, size_t count) {
    for (size_t index = 0; index < count; index++) {
        if (!buffer_reserve(out, MAX_LINE_SIZE)) {
            return false;
        }
        /* Inlined for each format, so that the format is a compile-time constant. */
        index += format == RESULTS_JSON ? write_unescaped_lines(out, RESULTS_JSON, names + index,
                                                                answers + index, count - index)
                                        : write_unescaped_lines(out, RESULTS_TEXT, names + index,
                                                                answers + index, count - index);
        if (index < count && !results_write(out, format, names[index], answers[index])) {
            return false;
        }
    }
    return true;
}
