/* A file or pipe, read as UTF-8:  descriptor ──► decompressor? ──► decoder? ──► caller */
#ifndef FORMATS_STREAM_H
#define FORMATS_STREAM_H

#include <dibs/common.h>

typedef struct input_stream input_stream;

/* `path` is "-" for standard input. A byte order mark overrides `encoding`, which may be nullptr.
 * Bytes that are malformed in the encoding become malformed UTF-8, so they invalidate only their
 * own record. Returns DIBS_BAD_ARGUMENT for an unknown encoding. */
[[nodiscard]] dibs_status stream_open(input_stream **out, const char *path, const char *encoding,
                                      dibs_error *error);

/* Accepts nullptr. */
void stream_close(input_stream *stream);

/* Blocks until at least one byte is available. `size` is 0 only at the end of the input. */
[[nodiscard]] dibs_status stream_read(input_stream *stream, char *out, size_t capacity,
                                      size_t *size, dibs_error *error);

/* Returns true if no input arrives within `timeout_ms`. */
bool stream_is_idle(const input_stream *stream, int timeout_ms);

/* These three may be called while another thread reads. */

/* Makes all reads fail, including one that is blocked. */
void stream_interrupt(input_stream *stream);

/* Both count the bytes of the file before decompression. The size is 0 if unknown. */
uint64_t stream_get_bytes_read(const input_stream *stream);
uint64_t stream_get_file_size(const input_stream *stream);

#endif
