/* Each thread reads a block, checks it, formats its lines and waits until the earlier blocks are
 * written. A failure waits in the same order, so the output always answers a prefix of the list. */
#include "checker/check_file.h"

#include <pthread.h>

#include "base/error.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/threads.h"

typedef struct {
    dibs_checker *checker;
    list_reader *list;
    results_format format;
    int output_descriptor;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t block_written;
    uint64_t next_block_number;
    bool all_free;
    dibs_status status;
    dibs_error *error;
} file_check;

typedef struct {
    list_block block;
    buffer answers;
    buffer lines;
    bool all_free;
    dibs_error error;
} worker_state;

static void reject_malformed_entries(const list_block *block, dibs_answer *answers) {
    for (size_t i = 0; block->error_count > 0 && i < block->count; i++) {
        if (block_get_error(block, i) != PARSE_OK) {
            answers[i] = (dibs_answer){.verdict = DIBS_INVALID,
                                       .reason = parse_error_get_reason(block_get_error(block, i))};
        }
    }
}

static bool are_all_free(const dibs_answer *answers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (answers[i].verdict != DIBS_FREE) {
            return false;
        }
    }
    return true;
}

static dibs_status check_block(const file_check *job, worker_state *worker) {
    const list_block *const block = &worker->block;
    worker->lines.size = 0;
    /* Allocates twice the size, since the next block can have a few more entries. */
    const size_t size = block->count * sizeof(dibs_answer);
    if (size > worker->answers.capacity && !buffer_grow(&worker->answers, 2 * size)) {
        return FAIL_NO_MEMORY(&worker->error);
    }
    dibs_answer *const answers = (dibs_answer *)worker->answers.data;
    RETURN_IF_ERROR(
        dibs_check_many(job->checker, block->names, block->count, answers, &worker->error));
    reject_malformed_entries(block, answers);
    worker->all_free = worker->all_free && are_all_free(answers, block->count);
    return results_write_many(&worker->lines, job->format, block->names, answers, block->count)
               ? DIBS_OK
               : FAIL_NO_MEMORY(&worker->error);
}

/* Writes the block's lines, or records its failure, once all earlier blocks are written. */
static void write_in_order(file_check *job, worker_state *worker, dibs_status status) {
    pthread_mutex_lock(&job->lock);
    while (job->status == DIBS_OK && job->next_block_number != worker->block.number) {
        pthread_cond_wait(&job->block_written, &job->lock);
    }
    if (job->status == DIBS_OK) {
        if (status == DIBS_OK &&
            !file_write(job->output_descriptor, worker->lines.data, worker->lines.size)) {
            status = FAIL_ERRNO(&worker->error, DIBS_IO_ERROR, "cannot write the results");
        }
        if (status != DIBS_OK) {
            job->status = FAIL(job->error, status, "%s", worker->error.message);
            list_stop(job->list);
        }
        job->all_free = job->all_free && worker->all_free;
        job->next_block_number++;
    }
    pthread_mutex_unlock(&job->lock);
    pthread_cond_broadcast(&job->block_written);
}

static void run_worker(size_t, void *context) {
    file_check *const job = context;
    worker_state worker = {.all_free = true};
    for (bool has_block = true; has_block;) {
        dibs_status status = list_read_block(job->list, &worker.block, &has_block, &worker.error);
        if (has_block) {
            status = check_block(job, &worker);
        }
        if (has_block || status != DIBS_OK) {
            write_in_order(job, &worker, status);
        }
    }
    block_free(&worker.block);
    buffer_free(&worker.answers);
    buffer_free(&worker.lines);
}

dibs_status check_file(dibs_checker *checker, list_reader *list, results_format format,
                       int output_descriptor, bool *all_free, dibs_error *error) {
    file_check job = {
        .checker = checker,
        .list = list,
        .format = format,
        .output_descriptor = output_descriptor,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .block_written = PTHREAD_COND_INITIALIZER,
        .all_free = true,
        .error = error,
    };
    parallel_run(machine_get_core_count(), run_worker, &job);
    pthread_cond_destroy(&job.block_written);
    pthread_mutex_destroy(&job.lock);
    *all_free = job.status == DIBS_OK && job.all_free;
    return job.status;
}
