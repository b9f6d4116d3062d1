#include "formats/stream.h"

#define ZLIB_CONST
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/error.h"
#include "base/string_view.h"

/* A codec is a decompressor or a decoder. It advances `in` and `out` past the bytes it uses. */
typedef struct {
    const char *in, *in_end;
    char *out, *out_end;
    bool is_last_input;
} codec_buffers;

typedef struct {
    void *state;
    /* Makes no progress only if it needs more input. With `is_last_input`, that is the end of the
     * data, or else it fails. */
    dibs_status (*convert)(void *state, codec_buffers *buffers, dibs_error *error);
    void (*free)(void *state);
} codec;

/* gzip */

static constexpr int GZIP_WINDOW_BITS = 16 + MAX_WBITS;

typedef struct {
    z_stream stream;
    bool is_between_members;
} gzip_state;

static dibs_status decompress_gzip(void *context, codec_buffers *buffers, dibs_error *error) {
    gzip_state *const state = context;
    z_stream *const stream = &state->stream;
    if (state->is_between_members && buffers->in == buffers->in_end) {
        return DIBS_OK;
    }
    stream->next_in = (const Bytef *)buffers->in;
    stream->avail_in = (uInt)(buffers->in_end - buffers->in);
    stream->next_out = (Bytef *)buffers->out;
    stream->avail_out = (uInt)(buffers->out_end - buffers->out);
    const int result = inflate(stream, Z_NO_FLUSH);
    buffers->in = (const char *)stream->next_in;
    buffers->out = (char *)stream->next_out;
    state->is_between_members = result == Z_STREAM_END;
    switch (result) {
    case Z_OK:
        return DIBS_OK;
    case Z_STREAM_END:
        inflateReset(stream);
        return DIBS_OK;
    case Z_BUF_ERROR:
        return buffers->is_last_input ? FAIL(error, DIBS_BAD_INPUT, "the gzip data is truncated")
                                      : DIBS_OK;
    case Z_MEM_ERROR:
        return FAIL_NO_MEMORY(error);
    default:
        return FAIL(error, DIBS_BAD_INPUT, "the gzip data is corrupt: %s",
                    stream->msg != nullptr ? stream->msg : zError(result));
    }
}

static void free_gzip(void *context) {
    gzip_state *const state = context;
    inflateEnd(&state->stream);
    free(state);
}

static dibs_status open_gzip_codec(codec *out, dibs_error *error) {
    gzip_state *const state = calloc(1, sizeof *state);
    if (state == nullptr || inflateInit2(&state->stream, GZIP_WINDOW_BITS) != Z_OK) {
        free(state);
        return FAIL_NO_MEMORY(error);
    }
    *out = (codec){state, decompress_gzip, free_gzip};
    return DIBS_OK;
}

/* zstd */

typedef struct {
    ZSTD_DStream *stream;
    bool is_between_frames;
} zstd_state;

static dibs_status translate_zstd_error(size_t result, dibs_error *error) {
    switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_memory_allocation:
        return FAIL_NO_MEMORY(error);
    case ZSTD_error_frameParameter_windowTooLarge:
        return FAIL(
            error, DIBS_BAD_INPUT,
            "the zstd data needs a window of over 128 MiB; pipe it through zstd -dc --long=31");
    default:
        return FAIL(error, DIBS_BAD_INPUT, "the zstd data is corrupt: %s",
                    ZSTD_getErrorName(result));
    }
}

static dibs_status decompress_zstd(void *context, codec_buffers *buffers, dibs_error *error) {
    zstd_state *const state = context;
    ZSTD_inBuffer in = {buffers->in, (size_t)(buffers->in_end - buffers->in), 0};
    ZSTD_outBuffer out = {buffers->out, (size_t)(buffers->out_end - buffers->out), 0};
    if (state->is_between_frames && in.size == 0) {
        return DIBS_OK;
    }
    const size_t result = ZSTD_decompressStream(state->stream, &out, &in);
    if (ZSTD_isError(result)) {
        return translate_zstd_error(result, error);
    }
    buffers->in += in.pos;
    buffers->out += out.pos;
    state->is_between_frames = result == 0;
    if (buffers->is_last_input && !state->is_between_frames && in.pos + out.pos == 0) {
        return FAIL(error, DIBS_BAD_INPUT, "the zstd data is truncated");
    }
    return DIBS_OK;
}

static void free_zstd(void *context) {
    zstd_state *const state = context;
    ZSTD_freeDStream(state->stream);
    free(state);
}

static dibs_status open_zstd_codec(codec *out, dibs_error *error) {
    zstd_state *const state = calloc(1, sizeof *state);
    if (state != nullptr) {
        state->stream = ZSTD_createDStream();
    }
    if (state == nullptr || state->stream == nullptr) {
        free(state);
        return FAIL_NO_MEMORY(error);
    }
    *out = (codec){state, decompress_zstd, free_zstd};
    return DIBS_OK;
}

/* Character encodings */

/* ICU converts through UTF-16, in the pivot buffer. */
typedef struct {
    UConverter *from, *to;
    UChar *pivot_start, *pivot_end;
    UChar pivot[4096];
} decoder_state;

/* U+FFFD would be accepted as part of a name. A lone surrogate cannot be converted, and so becomes
 * the invalid substitution byte that open_decoder() sets. */
static void mark_malformed(const void *, UConverterToUnicodeArgs *arguments, const char *, int32_t,
                           UConverterCallbackReason reason, UErrorCode *code) {
    static const UChar LONE_SURROGATE = 0xDFFF;
    if (reason <= UCNV_IRREGULAR) {
        *code = U_ZERO_ERROR;
        ucnv_cbToUWriteUChars(arguments, &LONE_SURROGATE, 1, 0, code);
    }
}

static dibs_status decode_text(void *context, codec_buffers *buffers, dibs_error *error) {
    decoder_state *const state = context;
    UErrorCode code = U_ZERO_ERROR;
    ucnv_convertEx(state->to, state->from, &buffers->out, buffers->out_end, &buffers->in,
                   buffers->in_end, state->pivot, &state->pivot_start, &state->pivot_end,
                   state->pivot + COUNT_OF(state->pivot), false, (UBool)buffers->is_last_input,
                   &code);
    if (U_FAILURE(code) && code != U_BUFFER_OVERFLOW_ERROR) {
        return FAIL(error, DIBS_BAD_INPUT, "cannot convert it to UTF-8: %s", u_errorName(code));
    }
    return DIBS_OK;
}

static void free_decoder(void *context) {
    decoder_state *const state = context;
    ucnv_close(state->from);
    ucnv_close(state->to);
    free(state);
}

static dibs_status open_decoder(codec *out, const char *encoding, dibs_error *error) {
    decoder_state *const state = calloc(1, sizeof *state);
    if (state == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    UErrorCode code = U_ZERO_ERROR; /* after a failure, the later calls do nothing */
    state->pivot_start = state->pivot_end = state->pivot;
    state->from = ucnv_open(encoding, &code);
    state->to = ucnv_open("UTF-8", &code);
    ucnv_setToUCallBack(state->from, mark_malformed, nullptr, nullptr, nullptr, &code);
    ucnv_setSubstChars(state->to, "\xFF", 1, &code);
    if (U_FAILURE(code)) {
        free_decoder(state);
        return code == U_MEMORY_ALLOCATION_ERROR
                   ? FAIL_NO_MEMORY(error)
                   : FAIL(error, DIBS_BAD_ARGUMENT,
                          "no encoding is called \"%s\"; try windows-1252 or utf-16le", encoding);
    }
    *out = (codec){state, decode_text, free_decoder};
    return DIBS_OK;
}

/* The stream: a stack of layers */

static constexpr size_t MAX_CODECS = 2;
static constexpr size_t MAX_MAGIC_SIZE = 4;
static constexpr size_t CODEC_INPUT_SIZE = 64 << 10;
/* Real lists compress 3 to 100 times. A far higher ratio indicates a decompression bomb. */
static constexpr size_t MAX_EXPANSION_RATIO = 400;
static constexpr size_t UNCHECKED_OUTPUT_SIZE = 32 << 20;

/* A source of bytes: the file itself, or a codec that reads the layer below. */
typedef struct stream_layer stream_layer;
struct stream_layer {
    dibs_status (*read)(stream_layer *self, char *out, size_t capacity, size_t *size,
                        dibs_error *error);
    char peeked[MAX_MAGIC_SIZE]; /* already read, and returned by the next read */
    size_t peeked_size;
    bool is_at_end;
};

typedef struct {
    stream_layer base;
    int descriptor;
    int interrupt_event; /* an eventfd */
    uint64_t size;
    _Atomic uint64_t bytes_read;
} file_layer;

typedef struct {
    stream_layer base;
    stream_layer *below;
    codec codec;
    codec_buffers buffers;
    char input[CODEC_INPUT_SIZE];
} codec_layer;

struct input_stream {
    file_layer file;
    codec_layer codecs[MAX_CODECS];
    size_t codec_count;
    stream_layer *top;
    uint64_t output_size;
};

/* The magic bytes of a format. If one is a prefix of another, it is listed later. */
typedef struct {
    string_view magic;
    dibs_status (*open_decompressor)(codec *out, dibs_error *error);
    const char *encoding;
} signature;

static const signature COMPRESSIONS[] = {
    {{"\x1F\x8B", 2}, .open_decompressor = open_gzip_codec},
    {{"\x28\xB5\x2F\xFD", 4}, .open_decompressor = open_zstd_codec},
    {{"\x50\x2A\x4D\x18", 4}, .open_decompressor = open_zstd_codec}, /* pzstd's skippable frame */
};

static const signature BYTE_ORDER_MARKS[] = {
    {{"\xEF\xBB\xBF", 3}, .encoding = nullptr},    {{"\xFF\xFE\0\0", 4}, .encoding = "UTF-32LE"},
    {{"\0\0\xFE\xFF", 4}, .encoding = "UTF-32BE"}, {{"\xFF\xFE", 2}, .encoding = "UTF-16LE"},
    {{"\xFE\xFF", 2}, .encoding = "UTF-16BE"},
};

/* A terminal can be read again after end of file, so that state is recorded. */
static dibs_status read_unbuffered(stream_layer *self, char *out, size_t capacity, size_t *size,
                                   dibs_error *error) {
    *size = 0;
    const dibs_status status =
        self->is_at_end ? DIBS_OK : self->read(self, out, capacity, size, error);
    self->is_at_end = *size == 0;
    return status;
}

static dibs_status read_layer(stream_layer *self, char *out, size_t capacity, size_t *size,
                              dibs_error *error) {
    if (self->peeked_size == 0) {
        return read_unbuffered(self, out, capacity, size, error);
    }
    *size = size_min(capacity, self->peeked_size);
    self->peeked_size -= *size;
    memcpy(out, self->peeked, *size);
    memmove(self->peeked, self->peeked + *size, self->peeked_size);
    return DIBS_OK;
}

static dibs_status read_file(stream_layer *self, char *out, size_t capacity, size_t *size,
                             dibs_error *error) {
    file_layer *const file = (file_layer *)self;
    ssize_t result = -1;
    do {
        struct pollfd descriptors[] = {{file->descriptor, POLLIN, 0},
                                       {file->interrupt_event, POLLIN, 0}};
        if (poll(descriptors, COUNT_OF(descriptors), -1) > 0) {
            if (descriptors[1].revents != 0) {
                return FAIL(error, DIBS_IO_ERROR, "reading was interrupted");
            }
            result = read(file->descriptor, out, capacity);
        }
    } while (result < 0 && (errno == EINTR || errno == EAGAIN));
    if (result < 0) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot read it");
    }
    *size = (size_t)result;
    file->bytes_read += *size;
    return DIBS_OK;
}

static dibs_status refill_input(codec_layer *self, dibs_error *error) {
    size_t size = 0;
    const dibs_status status =
        read_layer(self->below, self->input, sizeof self->input, &size, error);
    self->buffers.in = self->input;
    self->buffers.in_end = self->input + size;
    self->buffers.is_last_input = size == 0;
    return status;
}

static dibs_status read_codec(stream_layer *base, char *out, size_t capacity, size_t *size,
                              dibs_error *error) {
    codec_layer *const self = (codec_layer *)base;
    codec_buffers *const buffers = &self->buffers;
    buffers->out = out;
    buffers->out_end = out + capacity;
    dibs_status status = DIBS_OK;
    while (status == DIBS_OK) {
        status = self->codec.convert(self->codec.state, buffers, error);
        if (status != DIBS_OK || buffers->out != out || buffers->is_last_input) {
            break;
        }
        if (buffers->in == buffers->in_end) {
            status = refill_input(self, error);
        }
    }
    *size = (size_t)(buffers->out - out);
    return status;
}

/* Adds a layer on top: the decompressor of `format`, or else a decoder for its encoding. */
static dibs_status push_codec(input_stream *stream, const signature *format, dibs_error *error) {
    codec_layer *const self = &stream->codecs[stream->codec_count];
    RETURN_IF_ERROR(format->open_decompressor != nullptr
                        ? format->open_decompressor(&self->codec, error)
                        : open_decoder(&self->codec, format->encoding, error));
    self->base.read = read_codec;
    self->below = stream->top;
    self->buffers.in = self->buffers.in_end = self->input;
    stream->top = &self->base;
    stream->codec_count++;
    return DIBS_OK;
}

/* Reads only while the bytes are a prefix of `magic`, so an interactive line never blocks. */
static dibs_status peek_magic(stream_layer *self, string_view magic, bool *matches,
                              dibs_error *error) {
    dibs_status status = DIBS_OK;
    while (status == DIBS_OK && !self->is_at_end && self->peeked_size < magic.size &&
           memcmp(self->peeked, magic.data, self->peeked_size) == 0) {
        size_t size = 0;
        status = read_unbuffered(self, self->peeked + self->peeked_size, 1, &size, error);
        self->peeked_size += size;
    }
    *matches = self->peeked_size >= magic.size && memcmp(self->peeked, magic.data, magic.size) == 0;
    return status;
}

static dibs_status find_signature(stream_layer *self, const signature *signatures, size_t count,
                                  const signature **found, dibs_error *error) {
    dibs_status status = DIBS_OK;
    *found = nullptr;
    for (size_t i = 0; i < count && status == DIBS_OK && *found == nullptr; i++) {
        bool matches = false;
        status = peek_magic(self, signatures[i].magic, &matches, error);
        *found = matches ? &signatures[i] : nullptr;
    }
    return status;
}

static dibs_status add_decompressor(input_stream *stream, dibs_error *error) {
    const signature *found = nullptr;
    const dibs_status status =
        find_signature(stream->top, COMPRESSIONS, COUNT_OF(COMPRESSIONS), &found, error);
    return status != DIBS_OK || found == nullptr ? status : push_codec(stream, found, error);
}

static dibs_status add_decoder(input_stream *stream, const char *encoding, dibs_error *error) {
    const signature *byte_order_mark = nullptr;
    dibs_status status = find_signature(stream->top, BYTE_ORDER_MARKS, COUNT_OF(BYTE_ORDER_MARKS),
                                        &byte_order_mark, error);
    if (status == DIBS_OK && byte_order_mark != nullptr) {
        char discarded[MAX_MAGIC_SIZE];
        size_t size = 0;
        status = read_layer(stream->top, discarded, byte_order_mark->magic.size, &size, error);
        encoding = byte_order_mark->encoding;
    }
    if (status != DIBS_OK || encoding == nullptr) {
        return status;
    }
    return push_codec(stream, &(signature){.encoding = encoding}, error);
}

static dibs_status open_file(file_layer *file, const char *path, dibs_error *error) {
    file->base.read = read_file;
    file->interrupt_event = -1;
    file->descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                              : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (file->descriptor < 0) {
        return FAIL_ERRNO(error, errno == ENOENT ? DIBS_NOT_FOUND : DIBS_IO_ERROR,
                          "cannot open it");
    }
    struct stat metadata;
    file->interrupt_event = eventfd(0, EFD_CLOEXEC);
    if (file->interrupt_event < 0 || fstat(file->descriptor, &metadata) != 0) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot open it");
    }
    file->size = S_ISREG(metadata.st_mode) ? (uint64_t)metadata.st_size : 0;
    return DIBS_OK;
}

dibs_status stream_open(input_stream **out, const char *path, const char *encoding,
                        dibs_error *error) {
    input_stream *const stream = calloc(1, sizeof *stream);
    if (stream == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    stream->top = &stream->file.base;
    dibs_status status = open_file(&stream->file, path, error);
    if (status == DIBS_OK) {
        status = add_decompressor(stream, error);
    }
    if (status == DIBS_OK) {
        status = add_decoder(stream, encoding, error);
    }
    if (status != DIBS_OK) {
        stream_close(stream);
        return status;
    }
    *out = stream;
    return DIBS_OK;
}

void stream_close(input_stream *stream) {
    if (stream == nullptr) {
        return;
    }
    for (size_t i = 0; i < stream->codec_count; i++) {
        stream->codecs[i].codec.free(stream->codecs[i].codec.state);
    }
    if (stream->file.descriptor >= 0) {
        close(stream->file.descriptor);
    }
    if (stream->file.interrupt_event >= 0) {
        close(stream->file.interrupt_event);
    }
    free(stream);
}

dibs_status stream_read(input_stream *stream, char *out, size_t capacity, size_t *size,
                        dibs_error *error) {
    const dibs_status status = read_layer(stream->top, out, capacity, size, error);
    stream->output_size += *size;
    if (stream->output_size >
        size_max(UNCHECKED_OUTPUT_SIZE, stream->file.bytes_read * MAX_EXPANSION_RATIO)) {
        return FAIL(error, DIBS_BAD_INPUT,
                    "it expands over %zu times, as a decompression bomb does; "
                    "if you trust it, decompress it first",
                    MAX_EXPANSION_RATIO);
    }
    return status;
}

bool stream_is_idle(const input_stream *stream, int timeout_ms) {
    struct pollfd descriptor = {stream->file.descriptor, POLLIN, 0};
    return stream->top->peeked_size == 0 && poll(&descriptor, 1, timeout_ms) == 0;
}

void stream_interrupt(input_stream *stream) {
    eventfd_write(stream->file.interrupt_event, 1);
}

uint64_t stream_get_bytes_read(const input_stream *stream) {
    return stream->file.bytes_read;
}

uint64_t stream_get_file_size(const input_stream *stream) {
    return stream->file.size;
}
