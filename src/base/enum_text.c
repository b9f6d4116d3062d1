/* The text of the public enums, which every layer may need. */
#include <dibs/checker.h>

#include "base/compiler.h"

const char *dibs_verdict_text(dibs_verdict verdict) {
    static const char *const TEXTS[] = {
        [DIBS_NO_ANSWER] = "no_answer", [DIBS_FREE] = "free",         [DIBS_TAKEN] = "taken",
        [DIBS_INVALID] = "invalid",     [DIBS_RESERVED] = "reserved", [DIBS_CLAIMED] = "claimed",
        [DIBS_HELD] = "held",           [DIBS_RELEASED] = "released", [DIBS_RENAMED] = "renamed",
        [DIBS_NOT_OWNER] = "not_owner",
    };
    return (size_t)verdict < COUNT_OF(TEXTS) ? TEXTS[verdict] : nullptr;
}

const char *dibs_rule_text(dibs_rule rule) {
    static const char *const TEXTS[] = {
        [DIBS_RULE_UNICODE] = "unicode",
        [DIBS_RULE_ASCII] = "ascii",
        [DIBS_RULE_EMAIL] = "email",
        [DIBS_RULE_EXACT] = "exact",
    };
    return (size_t)rule < COUNT_OF(TEXTS) ? TEXTS[rule] : nullptr;
}

const char *dibs_reason_text(dibs_reason reason) {
    static const char *const TEXTS[] = {
        [DIBS_TOO_LONG] = "too_long",           [DIBS_BAD_UTF8] = "bad_utf8",
        [DIBS_TOO_SHORT] = "too_short",         [DIBS_BAD_CHARACTER] = "bad_character",
        [DIBS_BAD_SEPARATOR] = "bad_separator", [DIBS_BAD_MARK] = "bad_mark",
        [DIBS_MIXED_SCRIPT] = "mixed_script",   [DIBS_BAD_DIRECTION] = "bad_direction",
        [DIBS_BAD_ADDRESS] = "bad_address",
    };
    return (size_t)reason < COUNT_OF(TEXTS) ? TEXTS[reason] : nullptr;
}
