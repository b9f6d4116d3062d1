/* One checker for all threads. Its options are an index and a bound on staleness in milliseconds.
 */
#include "racers.h"

#include <dibs/dibs.h>

#include <err.h>
#include <stdlib.h>

#include "base/string_view.h"

static dibs_options parse_options(char **options) {
    dibs_options parsed = {0};
    if (options[0] != NULL) {
        while (dibs_index_text(parsed.index) != NULL &&
               strcmp(dibs_index_text(parsed.index), options[0]) != 0) {
            parsed.index++;
        }
        parsed.max_stale_ms = options[1] == NULL ? 0 : (uint32_t)strtoul(options[1], NULL, 10);
    }
    return parsed;
}

void *racer_open(const char *location, char **options) {
    static dibs_checker *checker;
    const dibs_options parsed = parse_options(options);
    dibs_error error;
    if (checker == NULL && dibs_open(&checker, location, &parsed, &error) != DIBS_OK) {
        errx(2, "%s", error.message);
    }
    return checker;
}

bool racer_check(void *racer, const char *name) {
    dibs_answer answer;
    dibs_error error;
    if (dibs_check(racer, string_wrap(name), &answer, &error) != DIBS_OK) {
        errx(2, "%s", error.message);
    }
    return answer.verdict == DIBS_TAKEN;
}

bool racer_claim(void *racer, const char *name) {
    dibs_answer answer;
    dibs_error error;
    if (dibs_claim(racer, string_wrap(name), string_wrap("42"), &answer, &error) != DIBS_OK) {
        errx(2, "%s", error.message);
    }
    return answer.verdict == DIBS_CLAIMED;
}
