/* Writes a store in the export format, without holding a scan open for a slow reader.
 *
 * While a scan of an SQLite store is open, no checkpoint can pass its snapshot, and the WAL grows
 * with every commit. So once the reader has caused a second of waiting and the store has changed,
 * the rest of the output goes to a spool file, which is sent after the scan has ended. */
#include <dibs/transfer.h>

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "checker/checker.h"
#include "formats/export_format.h"

static constexpr size_t FLUSH_SIZE = 256 << 10;
static constexpr int64_t MAX_WAIT_NS = NS_PER_SECOND;
static constexpr int POLL_INTERVAL_MS = 100;

typedef struct {
    const store *source;
    uint64_t commit_version; /* from before the scan */
    store_snapshot snapshot;
    uint64_t record_count;
    buffer text; /* not flushed yet */
    int output;
    dibs_error *error;

    bool may_spool;
    int64_t waited_ns;
    int spool; /* a temporary file, or -1 */
    uint64_t spool_size;
} export_job;

static dibs_status write_output(const export_job *job, const char *data, size_t size) {
    return file_write(job->output, data, size)
               ? DIBS_OK
               : FAIL_ERRNO(job->error, DIBS_IO_ERROR, "cannot write the export");
}

/* Returns true once a write of PIPE_BUF bytes will not block, and false if it is time to spool. */
static bool wait_until_writable(export_job *job) {
    struct pollfd output = {.fd = job->output, .events = POLLOUT};
    int timeout_ms = 0;
    for (int64_t start_ns = 0;; timeout_ms = POLL_INTERVAL_MS) {
        const bool is_writable = poll(&output, 1, timeout_ms) > 0;
        job->waited_ns += timeout_ms > 0 ? clock_get_ns() - start_ns : 0;
        if (is_writable) {
            return true;
        }
        if (job->waited_ns > MAX_WAIT_NS && !store_is_unchanged(job->source, job->commit_version)) {
            return false;
        }
        start_ns = clock_get_ns();
    }
}

static dibs_status write_spool(export_job *job, const char *data, size_t size) {
    char directory[PATH_MAX];
    file_get_directory(store_get_sidecar_path(job->source), directory);
    if (job->spool < 0) {
        job->spool = file_create_temporary(directory);
    }
    if (job->spool < 0 || !file_write(job->spool, data, size)) {
        return FAIL_ERRNO(job->error, DIBS_IO_ERROR,
                          "the export's reader is slow, and the rest cannot be buffered in %s",
                          directory);
    }
    job->spool_size += size;
    return DIBS_OK;
}

static dibs_status drain_spool(const export_job *job) {
    char block[32 * 1024];
    dibs_status status = DIBS_OK;
    for (uint64_t offset = 0; offset < job->spool_size && status == DIBS_OK;
         offset += sizeof block) {
        const size_t size = size_min(job->spool_size - offset, sizeof block);
        status =
            file_read_at(job->spool, block, size, offset)
                ? write_output(job, block, size)
                : FAIL_ERRNO(job->error, DIBS_IO_ERROR, "cannot read the export's temporary file");
    }
    return status;
}

static dibs_status flush_text(export_job *job) {
    const char *const data = job->text.data;
    const size_t size = job->text.size;
    job->text.size = 0;
    if (!job->may_spool) {
        return write_output(job, data, size);
    }
    dibs_status status = DIBS_OK;
    for (size_t offset = 0; offset < size && status == DIBS_OK; offset += PIPE_BUF) {
        if (job->spool >= 0 || !wait_until_writable(job)) {
            return write_spool(job, data + offset, size - offset);
        }
        status = write_output(job, data + offset, size_min(size - offset, PIPE_BUF));
    }
    return status;
}

/* `is_appended` is the result of appending a line to the job's text. */
static dibs_status flush_if_full(export_job *job, bool is_appended) {
    if (!is_appended) {
        return FAIL_NO_MEMORY(job->error);
    }
    return job->text.size < FLUSH_SIZE ? DIBS_OK : flush_text(job);
}

static dibs_status write_pattern(string_view pattern, void *context) {
    export_job *const job = context;
    return flush_if_full(job, export_write_reserved(&job->text, pattern));
}

static dibs_status write_record(const store_record *record, void *context) {
    export_job *const job = context;
    if (!record_is_live(record, job->snapshot.now_ms)) {
        return DIBS_OK;
    }
    job->record_count++;
    const list_history history = {record->since_ms, record->held_until_ms, record->cooling_until_ms,
                                  record->renamed_from};
    return flush_if_full(
        job, export_write_record(&job->text, record->spelling, record->owner, &history));
}

dibs_status dibs_export(dibs_checker *checker, int descriptor, dibs_error *error) {
    store *const source = checker_get_store(checker);
    struct stat metadata;
    export_job job = {
        .source = source,
        .commit_version = store_get_commit_version(source),
        .output = descriptor,
        .error = error,
        .may_spool = store_has_capability(source, STORE_SCANS_PIN_LOG) &&
                     fstat(descriptor, &metadata) == 0 && !S_ISREG(metadata.st_mode),
        .spool = -1,
    };
    const store_visitors visitors = {
        .reserved = write_pattern, .record = write_record, .context = &job};
    dibs_status status = export_write_settings(&job.text, checker_get_settings(checker))
                             ? store_scan(source, &job.snapshot, &visitors, error)
                             : FAIL_NO_MEMORY(error);
    if (status == DIBS_OK) {
        status = export_write_end(&job.text, job.record_count) ? flush_text(&job)
                                                               : FAIL_NO_MEMORY(error);
    }
    if (status == DIBS_OK) {
        status = drain_spool(&job);
    }
    if (job.spool >= 0) {
        close(job.spool);
    }
    buffer_free(&job.text);
    return status;
}
