#include "stores/sqlite/wal_pairing.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/random.h"

/* A token is 01xx...x 0000 0000 in binary, with 22 random bits. SQLite counts schema changes up
 * from 0 or from a token, so its own cookies do not have this form. */
static constexpr uint32_t TOKEN_TAG = 0x4000'0000;
static constexpr uint32_t TOKEN_RANDOM_BITS = 0x3FFF'FF00;

/* A marker is a token with these bits. No version number of SQLite has the first. */
static constexpr uint32_t MARKER_TAG = 0x8000'0000;
static constexpr uint32_t MARKER_BOUND = 0x0000'0001;
static constexpr uint32_t LOW_BYTE = 0x0000'00FF;

static constexpr uint32_t NO_TOKEN = 0;

static constexpr int CHECKPOINT_LOCK_OFFSET = 1;

typedef struct {
    uint32_t magic, format_version, page_size, checkpoint_count;
    uint32_t salts[2];
    uint32_t checksum[2];
} wal_header;

/* A frame's header, and the start of its page. */
typedef struct {
    uint32_t page_number, database_page_count;
    uint32_t salts[2];
    uint32_t checksum[2];
    database_header page;
} wal_frame;

static_assert(sizeof(database_header) == 100 && sizeof(wal_header) == 32 &&
              offsetof(wal_frame, page) == 24);

typedef enum : uint8_t {
    PAIRING_UNTAGGED, /* neither file refers to the other, as before the first write */
    PAIRING_MATCHED,
    PAIRING_WAL_MISSING,
    PAIRING_WAL_FOREIGN,
    PAIRING_READ_ERROR, /* errno has the cause */
} pairing_state;

/* Tokens and markers */

static bool is_token(uint32_t cookie) {
    return (cookie & ~TOKEN_RANDOM_BITS) == TOKEN_TAG;
}

static uint32_t generate_token(void) {
    return TOKEN_TAG | ((uint32_t)random_generate_secret() & TOKEN_RANDOM_BITS);
}

/* Returns NO_TOKEN if the header has no marker. */
static uint32_t get_marker_token(const database_header *header) {
    const uint32_t token = (be32toh(header->marker) ^ MARKER_TAG) & ~LOW_BYTE;
    return is_token(token) ? token : NO_TOKEN;
}

static bool is_bound(const database_header *header) {
    const uint32_t cookie = be32toh(header->schema_cookie);
    return is_token(cookie) && be32toh(header->marker) == (cookie | MARKER_TAG | MARKER_BOUND);
}

/* Bytes past the end of the file read as zeros. Returns an SQLite result code. */
static int read_database_header(sqlite_connection *connection, database_header *header) {
    sqlite3_file *const file = connection_get_file(connection);
    const int code = file->pMethods->xRead(file, header, sizeof *header, 0);
    return code == SQLITE_IOERR_SHORT_READ ? SQLITE_OK : code;
}

static void write_header_field(sqlite_connection *writer, size_t offset, uint32_t value) {
    sqlite3_file *const file = connection_get_file(writer);
    const uint32_t bytes = htobe32(value);
    if (connection_is_ok(writer)) {
        connection_check_file(writer,
                              file->pMethods->xWrite(file, &bytes, sizeof bytes, (int64_t)offset));
    }
}

static void write_marker(sqlite_connection *writer, uint32_t marker) {
    write_header_field(writer, offsetof(database_header, marker), marker | MARKER_TAG);
    sqlite3_file *const file = connection_get_file(writer);
    if (connection_is_ok(writer)) {
        connection_check_file(writer, file->pMethods->xSync(file, SQLITE_SYNC_NORMAL));
    }
}

static void write_schema_cookie(sqlite_connection *connection, uint32_t cookie) {
    char sql[48];
    snprintf(sql, sizeof sql, "PRAGMA schema_version = %u", cookie);
    sql_run_script(connection, sql);
}

/* Sets `cookie` to the schema cookie that the open transaction sees. */
static database_header read_binding(sqlite_connection *writer, uint32_t *cookie) {
    database_header header = {};
    if (connection_is_ok(writer)) {
        connection_check_file(writer, read_database_header(writer, &header));
    }
    *cookie = (uint32_t)sql_query_integer(writer, "PRAGMA schema_version");
    return header;
}

/* A schema change or a restore increments the cookie, and so requires a new token. */
static bool advance_binding(sqlite_connection *writer) {
    uint32_t cookie = 0;
    const database_header header = read_binding(writer, &cookie);
    uint32_t token = get_marker_token(&header);
    const bool is_committed = token != NO_TOKEN && (cookie & ~LOW_BYTE) == token;
    if (is_committed && !is_bound(&header)) {
        write_header_field(writer, offsetof(database_header, schema_cookie), token);
        write_marker(writer, token | MARKER_BOUND);
    }
    if (is_committed && cookie == token) {
        return true;
    }
    /* A pending token is reused, because a failed commit may have left a frame with it. */
    if (token == NO_TOKEN || is_committed || is_bound(&header)) {
        token = generate_token();
        write_marker(writer, token);
    }
    write_schema_cookie(writer, token);
    return false;
}

/* The checkpoint lock keeps other programs from clearing the marker while it is being bound. */
bool wal_pairing_bind(sqlite_connection *writer) {
    uint32_t cookie = 0;
    const database_header header = read_binding(writer, &cookie);
    if (is_bound(&header) && cookie == get_marker_token(&header)) {
        return true;
    }
    sqlite3_file *const file = connection_get_file(writer);
    if (!connection_is_ok(writer) ||
        file->pMethods->xShmLock(file, CHECKPOINT_LOCK_OFFSET, 1,
                                 SQLITE_SHM_LOCK | SQLITE_SHM_EXCLUSIVE) != SQLITE_OK) {
        return false;
    }
    const bool is_now_bound = advance_binding(writer);
    file->pMethods->xShmLock(file, CHECKPOINT_LOCK_OFFSET, 1,
                             SQLITE_SHM_UNLOCK | SQLITE_SHM_EXCLUSIVE);
    return is_now_bound;
}

void wal_pairing_initialize(sqlite_connection *new_database) {
    write_schema_cookie(new_database, generate_token());
}

/* Comparing the files */

/* Returns false at the end of the WAL, with errno ENODATA, and after a failed read. Frames with
 * other salts are left over from an earlier cycle. */
static bool read_frame(int descriptor, const wal_header *wal, uint64_t index, wal_frame *frame) {
    const uint64_t frame_size = offsetof(wal_frame, page) + (uint64_t)be32toh(wal->page_size);
    if (!file_read_at(descriptor, frame, sizeof *frame, sizeof *wal + (index * frame_size))) {
        return false;
    }
    errno = ENODATA;
    return memcmp(frame->salts, wal->salts, sizeof wal->salts) == 0;
}

static bool frame_matches(const wal_frame *frame, const database_header *header) {
    const uint32_t cookie = be32toh(frame->page.schema_cookie);
    return be32toh(frame->page_number) == 1 &&
           (cookie == be32toh(header->schema_cookie) || cookie == get_marker_token(header));
}

static pairing_state search_wal(wal_pairing *pairing, const database_header *header) {
    pairing_state state = is_bound(header) ? PAIRING_WAL_MISSING : PAIRING_UNTAGGED;
    const int descriptor = pairing->wal_descriptor;
    if (descriptor < 0) {
        return state;
    }
    wal_header wal;
    if (!file_read_at(descriptor, &wal, sizeof wal, 0)) {
        return errno == ENODATA ? state : PAIRING_READ_ERROR;
    }
    wal_frame frame;
    if (read_frame(descriptor, &wal, pairing->token_frame, &frame) &&
        frame_matches(&frame, header)) {
        return PAIRING_MATCHED;
    }
    for (uint64_t index = 0; read_frame(descriptor, &wal, index, &frame); index++) {
        if (frame_matches(&frame, header)) {
            pairing->token_frame = index;
            return PAIRING_MATCHED;
        }
        if (be32toh(frame.page_number) == 1 && is_token(be32toh(frame.page.schema_cookie))) {
            state = PAIRING_WAL_FOREIGN;
        }
    }
    return errno == ENODATA ? state : PAIRING_READ_ERROR;
}

static uint64_t get_commit_version(const wal_pairing *pairing) {
    return pairing->index == nullptr ? 0 : pairing->index->checksum;
}

static bool reopen_wal(wal_pairing *pairing) {
    const journal_path wal_path = sqlite_format_journal_path(pairing->path, "-wal");
    if (pairing->wal_descriptor >= 0) {
        close(pairing->wal_descriptor);
    }
    pairing->wal_descriptor = open(wal_path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return pairing->wal_descriptor >= 0 || errno == ENOENT;
}

/* Both files as of one moment, unless another process changed them meanwhile. */
typedef struct {
    uint64_t version;
    bool is_checkpointed;
    database_header header;
    int64_t modified_ns; /* 0 unless the file is checkpointed and has never had a token */
} file_sample;

static bool sample_files(const wal_pairing *pairing, file_sample *sample) {
    sample->version = get_commit_version(pairing);
    sample->is_checkpointed =
        pairing->index != nullptr && wal_index_is_checkpointed(pairing->index);
    if (read_database_header(pairing->file_owner, &sample->header) != SQLITE_OK) {
        errno = EIO;
        return false;
    }
    /* Two versions of a store from 0.1.0 can have the same header. */
    struct stat file;
    const bool needs_time =
        sample->is_checkpointed && !is_token(be32toh(sample->header.schema_cookie) & ~LOW_BYTE) &&
        get_marker_token(&sample->header) == NO_TOKEN && stat(pairing->path, &file) == 0;
    sample->modified_ns =
        needs_time ? file.st_mtim.tv_sec * NS_PER_SECOND + file.st_mtim.tv_nsec : 0;
    return true;
}

static pairing_state compare_open_files(wal_pairing *pairing, const file_sample *sample) {
    const database_header *const header = &sample->header;
    if (sample->is_checkpointed && is_bound(header)) {
        return PAIRING_WAL_MISSING; /* readers would skip the frames that the file lacks */
    }
    const bool has_no_commit = sample->version != 0 && sample->version == pairing->verified_version;
    if (has_no_commit && memcmp(header, &pairing->verified_header, sizeof *header) == 0) {
        const bool is_modified = sample->modified_ns != 0 && pairing->verified_modified_ns != 0 &&
                                 sample->modified_ns != pairing->verified_modified_ns;
        return is_modified ? PAIRING_WAL_FOREIGN : PAIRING_MATCHED;
    }
    const pairing_state state = search_wal(pairing, header);
    /* With no commit and no frame to checkpoint, only the marker can have changed. */
    if (state == PAIRING_UNTAGGED && has_no_commit &&
        memcmp(header, &pairing->verified_header, offsetof(database_header, marker)) != 0) {
        return PAIRING_WAL_FOREIGN;
    }
    return state;
}

/* Until a connection holds it open, the WAL can be deleted and created again at any time. */
static pairing_state compare_files_by_path(wal_pairing *pairing, const file_sample *sample) {
    return reopen_wal(pairing) ? search_wal(pairing, &sample->header) : PAIRING_READ_ERROR;
}

/* No lock keeps other processes from starting a WAL cycle, so a mismatch counts only if neither
 * file changed during the comparison. Writers stop at a real mismatch, which ends the loop. */
static pairing_state compare_files(wal_pairing *pairing,
                                   pairing_state (*compare)(wal_pairing *, const file_sample *)) {
    file_sample before;
    if (!sample_files(pairing, &before)) {
        return PAIRING_READ_ERROR;
    }
    for (file_sample after;; before = after) {
        const pairing_state state = compare(pairing, &before);
        if (state == PAIRING_UNTAGGED || state == PAIRING_MATCHED) {
            pairing->verified_header = before.header;
            pairing->verified_version = before.version;
            pairing->verified_modified_ns = before.modified_ns;
            return state;
        }
        if (state == PAIRING_READ_ERROR || !sample_files(pairing, &after)) {
            return PAIRING_READ_ERROR;
        }
        if (after.version == before.version &&
            memcmp(&after.header, &before.header, sizeof after.header) == 0) {
            return state;
        }
    }
}

static dibs_status report_read_error(const wal_pairing *pairing, dibs_error *error) {
    return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot read %s or its WAL", pairing->path);
}

dibs_status wal_pairing_open(wal_pairing *pairing, const char *path, dibs_error *error) {
    *pairing = (wal_pairing){.path = path, .wal_descriptor = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    RETURN_IF_ERROR(connection_open(&pairing->file_owner, path, path, error));
    switch (compare_files(pairing, compare_files_by_path)) {
    case PAIRING_WAL_MISSING:
        return FAIL(error, DIBS_CORRUPT,
                    "%s: its latest commits are in a WAL that is missing: the file was moved or "
                    "copied without its -wal file. Stop the processes that use it, and put that "
                    "file beside it under the same name, or run `dibs restore BACKUP`",
                    path);
    case PAIRING_WAL_FOREIGN:
        return FAIL(error, DIBS_CORRUPT,
                    "%s: its -wal file belongs to another database file: one of the two was "
                    "overwritten or replaced. Put the original back, or run `dibs restore BACKUP`",
                    path);
    case PAIRING_READ_ERROR:
        return report_read_error(pairing, error);
    default:
        return DIBS_OK;
    }
}

dibs_status wal_pairing_attach(wal_pairing *pairing, const wal_index *index, dibs_error *error) {
    pairing->index = index;
    return reopen_wal(pairing) ? wal_pairing_verify(pairing, error)
                               : report_read_error(pairing, error);
}

dibs_status wal_pairing_verify(wal_pairing *pairing, dibs_error *error) {
    pthread_mutex_lock(&pairing->lock);
    const pairing_state state =
        pairing->is_broken ? PAIRING_WAL_FOREIGN : compare_files(pairing, compare_open_files);
    const bool is_broken = state == PAIRING_WAL_MISSING || state == PAIRING_WAL_FOREIGN;
    pairing->is_broken = is_broken;
    pthread_mutex_unlock(&pairing->lock);
    if (is_broken) {
        return FAIL(
            error, DIBS_FOREIGN,
            "%s: the store was overwritten, removed or replaced while it was open; to go back to a "
            "backup, run `dibs restore BACKUP`",
            pairing->path);
    }
    return state == PAIRING_READ_ERROR ? report_read_error(pairing, error) : DIBS_OK;
}

bool wal_pairing_is_bound(const wal_pairing *pairing) {
    return is_bound(&pairing->verified_header);
}

void wal_pairing_close(wal_pairing *pairing) {
    if (pairing->path == nullptr) {
        return;
    }
    if (pairing->wal_descriptor >= 0) {
        close(pairing->wal_descriptor);
    }
    connection_close(pairing->file_owner);
    pthread_mutex_destroy(&pairing->lock);
}
