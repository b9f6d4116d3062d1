#include "names/matcher.h"

#include <xxhash.h>

#include "base/compiler.h"

constexpr size_t ANCHOR_MAX_WIDTH = sizeof(uint64_t);
constexpr size_t FORMS_PER_WORD = 3;     /* for a false positive rate under 1% */
constexpr size_t EXTRA_WORD_COUNT = 256; /* makes the filters of a short list almost exact */

/* The score of an anchor. Each form already in its chain subtracts 1. */
constexpr long SCORE_PER_BYTE = 4;
constexpr long FIXED_POSITION_SCORE = 8;

typedef struct {
    uint64_t hash;
    anchor_position position;
    size_t width;
    long score;
} anchor;

/* Reads ANCHOR_MAX_WIDTH bytes, regardless of `width`. */
static ALWAYS_INLINE uint64_t hash_anchor(anchor_position position, const char *bytes,
                                          size_t width) {
    const uint64_t word = load64(bytes) & UINT64_MAX >> 8 * (ANCHOR_MAX_WIDTH - width);
    const uint64_t mixed = matcher_mix_bits(word + position);
    return matcher_mix_bits(mixed ^ mixed >> 32);
}

static uint32_t *get_chain_head(const reserved_matcher *matcher, uint64_t hash) {
    return &matcher->heads[random_scale(hash, matcher->head_count)];
}

static void consider_anchor(const reserved_matcher *matcher, anchor_position position,
                            const char *bytes, size_t width, anchor *best) {
    const uint64_t hash = hash_anchor(position, bytes, width);
    const long score = SCORE_PER_BYTE * (long)width +
                       (position == ANCHOR_ANYWHERE ? 0 : FIXED_POSITION_SCORE) -
                       matcher->entries[*get_chain_head(matcher, hash)].depth;
    if (best->width == 0 || score > best->score) {
        *best = (anchor){hash, position, width, score};
    }
}

/* Returns the size of the prefix before the first `*`, or `size` if there is none. */
static size_t get_literal_size(const char *pattern, size_t size) {
    const char *star = memchr(pattern, '*', size);
    return star != nullptr ? (size_t)(star - pattern) : size;
}

/* Scoring the chain's depth spreads patterns with a common prefix or suffix over several chains. */
static anchor select_anchor(const reserved_matcher *matcher, string_view form) {
    anchor best = {};
    for (size_t start = 0; start < form.size;) {
        const size_t end = start + get_literal_size(form.data + start, form.size - start);
        const size_t width = size_min(end - start, ANCHOR_MAX_WIDTH);
        for (size_t offset = start; width != 0 && offset + width <= end; offset++) {
            const anchor_position interior_position =
                offset + width == form.size ? ANCHOR_END : ANCHOR_ANYWHERE;
            consider_anchor(matcher, offset == 0 ? ANCHOR_START : interior_position,
                            form.data + offset, width, &best);
        }
        start = end + 1;
    }
    return best;
}

static void filter_add(bloom_filter *filter, uint64_t hash) {
    *filter_get_word(filter, hash) |= filter_get_mask(hash);
}

/* Records the signature or the anchor width of `form`, and returns the hash of its anchor. */
static uint64_t index_form(reserved_matcher *matcher, string_view form) {
    if (get_literal_size(form.data, form.size) == form.size) {
        filter_add(&matcher->signatures, matcher_mix_bits(compute_signature(form)));
        return XXH3_64bits(form.data, form.size);
    }
    const anchor selected = select_anchor(matcher, form);
    matcher->has_patterns = true;
    matcher->widths[selected.position] |= (uint16_t)(1U << selected.width);
    return selected.hash;
}

bool matcher_add(reserved_matcher *matcher, string_view form) {
    const size_t offset = matcher->forms.size;
    if (!buffer_append(&matcher->forms, form.data, form.size)) {
        return false;
    }
    const uint64_t hash = index_form(matcher, form);
    uint32_t *head = get_chain_head(matcher, hash);
    matcher->entries[++matcher->entry_count] = (matcher_entry){
        .offset = offset,
        .size = (uint16_t)form.size,
        .depth = (uint16_t)size_min(matcher->entries[*head].depth + 1U, UINT16_MAX),
        .next = *head,
    };
    *head = matcher->entry_count;
    filter_add(&matcher->anchors, hash);
    return true;
}

static bool filter_init(bloom_filter *filter, size_t capacity) {
    filter->word_count = capacity / FORMS_PER_WORD + EXTRA_WORD_COUNT;
    filter->words = calloc(filter->word_count, sizeof *filter->words);
    return filter->words != nullptr;
}

bool matcher_init(reserved_matcher *matcher, uint32_t capacity) {
    matcher->head_count = 2 * (size_t)capacity + 1;
    matcher->heads = calloc(matcher->head_count, sizeof *matcher->heads);
    matcher->entries = calloc((size_t)capacity + 1, sizeof *matcher->entries);
    return matcher->heads != nullptr && matcher->entries != nullptr &&
           filter_init(&matcher->signatures, capacity) && filter_init(&matcher->anchors, capacity);
}

void matcher_destroy(reserved_matcher *matcher) {
    free(matcher->signatures.words);
    free(matcher->anchors.words);
    free(matcher->heads);
    free(matcher->entries);
    buffer_free(&matcher->forms);
}

/* Lookup */

/* The leftmost occurrence of a literal between wildcards is optimal, so there is no backtracking.
 */
static bool match_form(string_view form, string_view text) {
    size_t size = get_literal_size(form.data, form.size);
    if (size == form.size) {
        return string_equals(form, text);
    }
    if (size > text.size || memcmp(form.data, text.data, size) != 0) {
        return false;
    }
    text = string_skip(text, size);
    for (;;) {
        form = string_skip(form, size + 1);
        size = get_literal_size(form.data, form.size);
        if (size == form.size) {
            return size <= text.size && memcmp(form.data, text.data + text.size - size, size) == 0;
        }
        const char *found = memmem(text.data, text.size, form.data, size);
        if (found == nullptr) {
            return false;
        }
        text = string_skip(text, (size_t)(found - text.data) + size);
    }
}

static NEVER_INLINE bool match_chain(const reserved_matcher *matcher, uint64_t hash,
                                     string_view text) {
    for (uint32_t i = *get_chain_head(matcher, hash); i != 0; i = matcher->entries[i].next) {
        const matcher_entry *entry = &matcher->entries[i];
        if (match_form((string_view){matcher->forms.data + entry->offset, entry->size}, text)) {
            return true;
        }
    }
    return false;
}

static ALWAYS_INLINE bool match_anchor(const reserved_matcher *matcher, uint64_t hash,
                                       string_view text) {
    return UNLIKELY(filter_contains(&matcher->anchors, hash)) && match_chain(matcher, hash, text);
}

static ALWAYS_INLINE bool match_position(const reserved_matcher *matcher, anchor_position position,
                                         string_view text) {
    for (unsigned widths = matcher->widths[position]; widths != 0; widths &= widths - 1) {
        const size_t width = (size_t)__builtin_ctz(widths);
        if (width > text.size) {
            break;
        }
        const size_t last_offset = position == ANCHOR_START ? 0 : text.size - width;
        for (size_t offset = position == ANCHOR_END ? last_offset : 0; offset <= last_offset;
             offset++) {
            if (match_anchor(matcher, hash_anchor(position, text.data + offset, width), text)) {
                return true;
            }
        }
    }
    return false;
}

bool matcher_contains(const reserved_matcher *matcher, string_view text) {
    return match_anchor(matcher, XXH3_64bits(text.data, text.size), text) ||
           match_position(matcher, ANCHOR_START, text) ||
           match_position(matcher, ANCHOR_END, text) ||
           match_position(matcher, ANCHOR_ANYWHERE, text);
}
