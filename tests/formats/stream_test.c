#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "formats/helpers.h"

typedef void (*compressor)(buffer *out, string_view text);

static void append_gzip(buffer *out, string_view text) {
    const size_t capacity = text.size + 1024;
    assert_true(buffer_grow(out, out->size + capacity));
    z_stream stream = {.next_in = (const Bytef *)text.data,
                       .avail_in = (uInt)text.size,
                       .next_out = (Bytef *)out->data + out->size,
                       .avail_out = (uInt)capacity};
    assert_int_equal(deflateInit2(&stream, 4, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY),
                     Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    out->size += stream.total_out;
    deflateEnd(&stream);
}

static void append_zstd(buffer *out, string_view text) {
    const size_t capacity = ZSTD_compressBound(text.size);
    assert_true(buffer_grow(out, out->size + capacity));
    ZSTD_CCtx *const context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    const size_t size =
        ZSTD_compress2(context, out->data + out->size, capacity, text.data, text.size);
    assert_false(ZSTD_isError(size));
    out->size += size;
    ZSTD_freeCCtx(context);
}

static const compressor COMPRESSORS[] = {append_gzip, append_zstd};

static string_view get_bytes(buffer bytes) {
    return (string_view){bytes.data, bytes.size};
}

static void every_member_of_an_archive_is_read(void **) {
    buffer text = {};
    buffer expected = {};
    for (int line = 1; line <= 100000; line++) {
        append_text(&text, "u%d\n", line);
        append_text(&expected, "%d:u%d ", line, line);
    }
    for (size_t i = 0; i < COUNT_OF(COMPRESSORS); i++) {
        buffer archive = {};
        COMPRESSORS[i](&archive, (string_view){text.data, 1001});
        COMPRESSORS[i](&archive, BYTES(""));
        COMPRESSORS[i](&archive, (string_view){text.data + 1001, text.size - 1001});
        assert_file_reads("archive", get_bytes(archive), DEFAULTS, expected.data);
        buffer_free(&archive);
    }
    buffer_free(&text);
    buffer_free(&expected);
}

static void a_truncated_or_corrupt_archive_is_rejected(void **) {
    for (size_t i = 0; i < COUNT_OF(COMPRESSORS); i++) {
        buffer archive = {};
        COMPRESSORS[i](&archive, BYTES("ann\nbob\ncy\n"));
        for (size_t size = 4; size < archive.size; size++) {
            assert_file_rejected("prefix", (string_view){archive.data, size}, DEFAULTS,
                                 "truncated");
        }
        append_text(&archive, "junk at the end");
        assert_file_rejected("junk", get_bytes(archive), DEFAULTS, "corrupt");
        archive.size -= strlen("junk at the end");
        archive.data[archive.size - 6] ^= 1;
        assert_file_rejected("altered", get_bytes(archive), DEFAULTS, "corrupt");
        buffer_free(&archive);
    }
}

static void a_decompression_bomb_is_rejected(void **) {
    buffer text = {};
    buffer archive = {};
    while (text.size < 1 << 20) {
        append_text(&text, "%0200d\n", 0);
    }
    for (size_t i = 0; i < 64; i++) {
        append_zstd(&archive, get_bytes(text));
    }
    assert_file_rejected("bomb", get_bytes(archive), DEFAULTS, "decompression bomb");
    buffer_free(&text);
    buffer_free(&archive);
}

static void a_byte_order_mark_selects_the_encoding(void **) {
    const string_view little_endian = BYTES("\xFF\xFE\xE9\0v\0\r\0\n\0\x3D\xD8\x00\xDE");
    assert_file_reads("le", little_endian, DEFAULTS, "1:\u00E9v 2:\U0001F600 ");
    assert_file_reads("le", little_endian, (dibs_list_options){.encoding = "latin1"},
                      "1:\u00E9v 2:\U0001F600 ");
    assert_file_reads("be", BYTES("\xFE\xFF\0\xE9\0v"), DEFAULTS, "1:\u00E9v ");
    assert_file_reads("wide", BYTES("\xFF\xFE\0\0\xE9\0\0\0"), DEFAULTS, "1:\u00E9 ");
    buffer archive = {};
    append_gzip(&archive, little_endian);
    assert_file_reads("compressed", get_bytes(archive), DEFAULTS, "1:\u00E9v 2:\U0001F600 ");
    buffer_free(&archive);
}

static void other_encodings_are_read_when_named(void **) {
    assert_reads("\xE9v\x80\n", (dibs_list_options){.encoding = "windows-1252"},
                 "1:\u00E9v\u20AC ");
    assert_reads("\x93\xFA\x96\x7B\n", (dibs_list_options){.encoding = "shift_jis"},
                 "1:\u65E5\u672C ");
    assert_rejected("ann\n", (dibs_list_options){.encoding = "klingon"},
                    "no encoding is called \"klingon\"");
}

static void malformed_input_decodes_to_malformed_utf8(void **) {
    assert_file_reads("lone", BYTES("\xFF\xFEx\0\x3D\xD8\n\0y\0\n\0z"), DEFAULTS,
                      "1:x\xFF 2:y 3:\xFF ");
    assert_reads("x\xC3\ny\n", (dibs_list_options){.encoding = "utf-8"}, "1:x\xFF 2:y ");
}

static void text_that_expands_in_conversion_is_read_completely(void **) {
    buffer text = {};
    buffer expected = {};
    for (int line = 1; line <= 50000; line++) {
        append_text(&text, "\x80\x80\x80\x80\x80\x80\x80\x80%d\n", line % 7);
        append_text(&expected, "%d:€€€€€€€€%d ", line, line % 7);
    }
    assert_reads(text.data, (dibs_list_options){.encoding = "windows-1252"}, expected.data);
    buffer_free(&text);
    buffer_free(&expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_member_of_an_archive_is_read),
        cmocka_unit_test(a_truncated_or_corrupt_archive_is_rejected),
        cmocka_unit_test(a_decompression_bomb_is_rejected),
        cmocka_unit_test(a_byte_order_mark_selects_the_encoding),
        cmocka_unit_test(other_encodings_are_read_when_named),
        cmocka_unit_test(malformed_input_decodes_to_malformed_utf8),
        cmocka_unit_test(text_that_expands_in_conversion_is_read_completely),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
