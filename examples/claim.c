/* Claims a name for an owner. If the name is taken, prints up to three free alternatives.
 *
 *     cc claim.c $(pkg-config --cflags --libs dibs) -o claim && ./claim dibs.db marta 42 */
#include <dibs/dibs.h>

#include <stdio.h>
#include <string.h>

enum {
    MAX_ATTEMPTS = 3,
    MAX_SUGGESTIONS = 3,
};

static dibs_name make_name(const char *text) {
    return (dibs_name){text, strlen(text)};
}

/* A claim with an owner is idempotent, so it is safe to repeat even if it may have committed. */
static dibs_status claim_with_retries(dibs_checker *checker, dibs_name name, dibs_name owner,
                                      dibs_answer *answer, dibs_error *error) {
    for (int attempt = 1;; attempt++) {
        const dibs_status status = dibs_claim(checker, name, owner, answer, error);
        const bool is_transient = status == DIBS_UNAVAILABLE || status == DIBS_OUTCOME_UNKNOWN;
        if (!is_transient || attempt == MAX_ATTEMPTS) {
            return status;
        }
    }
}

static dibs_status print_answer(dibs_checker *checker, dibs_name name, dibs_answer answer,
                                dibs_error *error) {
    puts(dibs_verdict_text(answer.verdict));
    if (answer.verdict == DIBS_INVALID) {
        printf("reason: %s\n", dibs_reason_text(answer.reason));
    }
    if (answer.verdict != DIBS_TAKEN) {
        return DIBS_OK;
    }
    dibs_text suggestions[MAX_SUGGESTIONS];
    size_t count = 0;
    const dibs_status status =
        dibs_suggest(checker, name, suggestions, MAX_SUGGESTIONS, &count, error);
    for (size_t i = 0; status == DIBS_OK && i < count; i++) {
        printf("try: %s\n", suggestions[i].data);
    }
    return status;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: claim STORE NAME OWNER\n", stderr);
        return 2;
    }
    const dibs_name name = make_name(argv[2]);
    const dibs_name owner = make_name(argv[3]);

    /* This process handles one name, so loading an index would cost more than it saves. */
    const dibs_options options = {.index = DIBS_INDEX_NONE, .timeout_ms = 5000};
    dibs_checker *checker = NULL;
    dibs_answer answer = {.verdict = DIBS_NO_ANSWER};
    dibs_error error;

    dibs_status status = dibs_open(&checker, argv[1], &options, &error);
    if (status == DIBS_OK) {
        status = claim_with_retries(checker, name, owner, &answer, &error);
    }
    if (status == DIBS_OK) {
        status = print_answer(checker, name, answer, &error);
    }
    dibs_close(checker);

    if (status != DIBS_OK) {
        fprintf(stderr, "%s: %s\n", dibs_status_text(status), error.message);
        return 2;
    }
    return answer.verdict == DIBS_CLAIMED ? 0 : 1;
}
