#include "formats/lines.h"

#include "formats/scan.h"

static constexpr size_t CHUNK_SIZE = 64;
/* Line ends are written this many at a time. That covers a chunk of typical names, so no branch
 * depends on their count. */
static constexpr size_t ENDS_PER_STEP = 8;

char *lines_reserve(line_table *lines, size_t size) {
    /* One extra byte is for the terminator that lines_finish() can add, and one for lookahead. */
    const bool is_reserved =
        buffer_reserve(&lines->text, size + LIST_PADDING + 2) &&
        buffer_reserve(&lines->ends, (size + ENDS_PER_STEP) * sizeof(uint32_t));
    return is_reserved ? lines->text.data + lines->text.size : nullptr;
}

static uint64_t find_ends(const char *chunk) {
    uint64_t mask = 0;
#pragma GCC unroll 4
    for (size_t offset = 0; offset < CHUNK_SIZE; offset += SCAN_WIDTH) {
        const scan_lanes current = scan_load(chunk + offset);
        const scan_lanes next = scan_load(chunk + offset + 1);
        mask |= scan_get_mask((current == '\n') | ((current == '\r') & (next != '\n'))) << offset;
    }
    return mask;
}

static uint32_t *write_ends(uint32_t *out, uint64_t mask, size_t offset) {
    const uint64_t top_bit = (uint64_t)1 << 63; /* __builtin_ctzll(0) is undefined */
    while (mask != 0) {
#pragma GCC unroll 8
        for (size_t i = 0; i < ENDS_PER_STEP; i++) {
            *out = (uint32_t)offset + (uint32_t)__builtin_ctzll(mask | top_bit);
            out += mask != 0;
            mask &= mask - 1;
        }
    }
    return out;
}

void lines_commit(line_table *lines, size_t size) {
    char *const text = lines->text.data;
    const size_t end = lines->text.size + size;
    memset(text + end, 0, CHUNK_SIZE + 1);
    uint32_t *const ends = (uint32_t *)lines->ends.data;
    uint32_t *out = ends + lines->count;
    for (size_t offset = lines->text.size; offset < end; offset += CHUNK_SIZE) {
        out = write_ends(out, find_ends(text + offset), offset);
    }
    lines->text.size = end;
    lines->count = (size_t)(out - ends);
    lines->ends.size = lines->count * sizeof *ends;
}

bool lines_append(line_table *lines, string_view text) {
    if (text.size == 0) {
        return true;
    }
    char *const destination = lines_reserve(lines, text.size);
    if (destination != nullptr) {
        memcpy(destination, text.data, text.size);
        lines_commit(lines, text.size);
    }
    return destination != nullptr;
}

bool lines_finish(line_table *lines) {
    return lines_get_start(lines, lines->count) == lines->text.size ||
           lines_append(lines, string_wrap("\n"));
}

bool lines_split(line_table *lines, size_t count, line_table *rest) {
    const size_t kept_size = lines_get_start(lines, count);
    lines_clear(rest);
    if (kept_size < lines->text.size &&
        !lines_append(rest,
                      (string_view){lines->text.data + kept_size, lines->text.size - kept_size})) {
        return false;
    }
    lines->text.size = kept_size;
    lines->count = count;
    lines->ends.size = count * sizeof(uint32_t);
    return true;
}

void lines_clear(line_table *lines) {
    lines->text.size = lines->ends.size = lines->count = 0;
}

void lines_free(line_table *lines) {
    buffer_free(&lines->text);
    buffer_free(&lines->ends);
    lines->count = 0;
}

size_t lines_skip_blank(const line_table *lines, size_t line) {
    while (line < lines->count && string_trim(lines_get(lines, line)).size == 0) {
        line++;
    }
    return line;
}
